CREATE TABLE auction (
    id            bigint PRIMARY KEY,
    status        varchar(20) NOT NULL DEFAULT 'ONGOING' CHECK (status IN ('ONGOING', 'RESULT_PENDING', 'WON', 'FAIL')),
    end_at        timestamp(6) NOT NULL,
    reserve_price bigint NOT NULL DEFAULT 0,
    winner_id     bigint,
    final_price   bigint,
    version       bigint NOT NULL DEFAULT 0
);

CREATE INDEX auction_by_end ON auction (status, end_at);

CREATE TABLE bid (
    id         bigint AUTO_INCREMENT PRIMARY KEY,
    auction_id bigint NOT NULL,
    bidder_id  bigint NOT NULL,
    price      bigint NOT NULL,
    status     varchar(20) NOT NULL DEFAULT 'PLACED' CHECK (status IN ('PLACED', 'WON')),
    created_at timestamp(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),
    FOREIGN KEY (auction_id) REFERENCES auction (id)
);

CREATE TABLE winning_bid (
    id         bigint AUTO_INCREMENT PRIMARY KEY,
    auction_id bigint NOT NULL UNIQUE,
    bid_id     bigint NOT NULL,
    bidder_id  bigint NOT NULL,
    price      bigint NOT NULL,
    FOREIGN KEY (auction_id) REFERENCES auction (id),
    FOREIGN KEY (bid_id) REFERENCES bid (id)
);

CREATE TABLE user_schedule (
    id         bigint AUTO_INCREMENT PRIMARY KEY,
    user_id    bigint NOT NULL,
    auction_id bigint NOT NULL,
    FOREIGN KEY (auction_id) REFERENCES auction (id)
);
