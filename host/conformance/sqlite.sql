CREATE TABLE sample (
    id bigint PRIMARY KEY, flag boolean, whole bigint, ratio double precision, exact numeric(20, 4), words text,
    bytes blob, token text, doc text, day date, at timestamptz
);
CREATE TABLE item (id bigint PRIMARY KEY, status text NOT NULL DEFAULT 'NEW', n bigint, version bigint NOT NULL DEFAULT 0);
CREATE TABLE note (words text NOT NULL);
