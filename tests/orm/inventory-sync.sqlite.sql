CREATE TABLE inventory (
    id          integer NOT NULL PRIMARY KEY AUTOINCREMENT,
    property_id integer NOT NULL,
    room_id     integer NOT NULL,
    stay_date   date NOT NULL,
    price       decimal(12, 2) NOT NULL CHECK (price >= 0),
    stock       smallint NOT NULL,
    currency    char(3) NOT NULL DEFAULT 'KRW',
    updated_at  datetime(6) NOT NULL,
    UNIQUE (stay_date, property_id, room_id)
);
