CREATE TABLE item (id bigint PRIMARY KEY, status text NOT NULL DEFAULT 'NEW', n bigint, other bigint, label text);
CREATE TABLE tag (item_id bigint NOT NULL);

INSERT INTO item (id, n, other, label) VALUES
    (1, 10, 10, 'a'),
    (2, 20, 20, 'b'),
    (3, NULL, NULL, 'c'),
    (4, 40, 40, 'ab'),
    (5, 50, NULL, 'e'),
    (6, NULL, 60, 'f'),
    (7, 70, 71, 'g');
INSERT INTO tag (item_id) VALUES (1);
