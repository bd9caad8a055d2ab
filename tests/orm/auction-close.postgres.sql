CREATE TYPE "AuctionStatus" AS ENUM ('DRAFT', 'ONGOING', 'RESULT_PENDING', 'WON', 'FAIL');
CREATE TYPE "BidStatus" AS ENUM ('PLACED', 'WITHDRAWN', 'WON');

CREATE TABLE auction (
    id            bigserial PRIMARY KEY,
    title         varchar(255) NOT NULL DEFAULT '',
    status        "AuctionStatus" NOT NULL DEFAULT 'ONGOING',
    end_at        timestamp(6),
    reserve_price numeric(38, 2),
    winner_id     integer,
    final_price   numeric(38, 2),
    version       integer NOT NULL DEFAULT 0,
    deleted_at    timestamp(6)
);
CREATE INDEX ON auction (end_at) WHERE status = 'ONGOING';

CREATE TABLE bid (
    id         serial PRIMARY KEY,
    auction_id bigint NOT NULL,
    bidder_id  integer NOT NULL,
    price      integer NOT NULL,
    status     "BidStatus" NOT NULL DEFAULT 'PLACED',
    created_at timestamp(6) NOT NULL DEFAULT now(),
    address    inet
);
CREATE INDEX ON bid (auction_id);

CREATE TABLE winning_bid (id bigserial PRIMARY KEY, auction_id bigint, bid_id integer, bidder_id integer, price numeric(38, 2), paid boolean NOT NULL DEFAULT false);
CREATE TABLE user_schedule (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), user_id integer, auction_id bigint, note text);
