CREATE TABLE sample (
    id bigint PRIMARY KEY, flag bit(1), whole bigint, ratio double, exact decimal(20, 4), words text,
    bytes blob, token binary(16), doc json, day date, at timestamp(6) NULL
) COLLATE utf8mb4_bin;
CREATE TABLE item (id bigint PRIMARY KEY, status varchar(20) NOT NULL DEFAULT 'NEW', n bigint, version bigint NOT NULL DEFAULT 0);
CREATE TABLE note (words text NOT NULL);
