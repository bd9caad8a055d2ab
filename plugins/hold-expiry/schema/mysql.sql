CREATE TABLE seat (
    id     bigint PRIMARY KEY,
    status varchar(20) NOT NULL DEFAULT 'AVAILABLE' CHECK (status IN ('AVAILABLE', 'HELD', 'SOLD'))
);

CREATE TABLE hold (
    id         bigint AUTO_INCREMENT PRIMARY KEY,
    seat_id    bigint NOT NULL,
    status     varchar(20) NOT NULL DEFAULT 'ACTIVE' CHECK (status IN ('ACTIVE', 'CONFIRMED', 'EXPIRED')),
    expires_at timestamp(6) NOT NULL,
    CONSTRAINT hold_seat_id_fkey FOREIGN KEY (seat_id) REFERENCES seat (id)
);

CREATE INDEX hold_by_expiry ON hold (status, expires_at);
