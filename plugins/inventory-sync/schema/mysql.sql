CREATE TABLE inventory (
    property_id bigint NOT NULL,
    room_id     bigint NOT NULL,
    stay_date   date NOT NULL,
    price       bigint NOT NULL CHECK (price >= 0),
    stock       bigint NOT NULL CHECK (stock >= 0),
    updated_at  timestamp(6) NOT NULL,
    PRIMARY KEY (property_id, room_id, stay_date)
);
