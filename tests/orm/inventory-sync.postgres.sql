CREATE TABLE inventory (
    id          bigserial PRIMARY KEY,
    property_id integer NOT NULL,
    room_id     integer NOT NULL,
    stay_date   date NOT NULL,
    price       numeric(12, 2) NOT NULL CHECK (price >= 0),
    stock       smallint NOT NULL,
    currency    char(3) NOT NULL DEFAULT 'KRW',
    updated_at  timestamp(6) NOT NULL,
    UNIQUE (stay_date, property_id, room_id)
);
