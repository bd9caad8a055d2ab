CREATE TABLE seat (
    id     INTEGER PRIMARY KEY,
    status TEXT NOT NULL DEFAULT 'AVAILABLE' CHECK (status IN ('AVAILABLE', 'HELD', 'SOLD'))
);

CREATE TABLE hold (
    id         INTEGER PRIMARY KEY,
    seat_id    INTEGER NOT NULL REFERENCES seat,
    status     TEXT NOT NULL DEFAULT 'ACTIVE' CHECK (status IN ('ACTIVE', 'CONFIRMED', 'EXPIRED')),
    expires_at DATETIME NOT NULL
);

CREATE INDEX active_hold_by_expiry ON hold (expires_at) WHERE status = 'ACTIVE';
CREATE INDEX active_hold_by_seat ON hold (seat_id) WHERE status = 'ACTIVE';
