CREATE TABLE auction (
    id            INTEGER PRIMARY KEY,
    status        TEXT NOT NULL DEFAULT 'ONGOING' CHECK (status IN ('ONGOING', 'RESULT_PENDING', 'WON', 'FAIL')),
    end_at        DATETIME NOT NULL,
    reserve_price INTEGER NOT NULL DEFAULT 0,
    winner_id     INTEGER,
    final_price   INTEGER,
    version       INTEGER NOT NULL DEFAULT 0
);

CREATE INDEX auction_by_end ON auction (status, end_at);

CREATE TABLE bid (
    id         INTEGER PRIMARY KEY,
    auction_id INTEGER NOT NULL REFERENCES auction,
    bidder_id  INTEGER NOT NULL,
    price      INTEGER NOT NULL,
    status     TEXT NOT NULL DEFAULT 'PLACED' CHECK (status IN ('PLACED', 'WON')),
    created_at DATETIME NOT NULL DEFAULT CURRENT_TIMESTAMP
);

CREATE INDEX bid_by_auction ON bid (auction_id);

CREATE TABLE winning_bid (
    id         INTEGER PRIMARY KEY,
    auction_id INTEGER NOT NULL UNIQUE REFERENCES auction,
    bid_id     INTEGER NOT NULL REFERENCES bid,
    bidder_id  INTEGER NOT NULL,
    price      INTEGER NOT NULL
);

CREATE TABLE user_schedule (
    id         INTEGER PRIMARY KEY,
    user_id    INTEGER NOT NULL,
    auction_id INTEGER NOT NULL REFERENCES auction
);
