CREATE TABLE inventory (
    property_id INTEGER NOT NULL,
    room_id     INTEGER NOT NULL,
    stay_date   DATE NOT NULL,
    price       INTEGER NOT NULL CHECK (price >= 0),
    stock       INTEGER NOT NULL CHECK (stock >= 0),
    updated_at  DATETIME NOT NULL,
    PRIMARY KEY (property_id, room_id, stay_date)
);
