CREATE TABLE "auction" (
    "id"            integer NOT NULL PRIMARY KEY AUTOINCREMENT,
    "title"         varchar(255) NOT NULL DEFAULT '',
    "status"        varchar(20) NOT NULL DEFAULT 'ONGOING',
    "end_at"        datetime(6),
    "reserve_price" decimal(38, 2),
    "winner_id"     integer,
    "final_price"   decimal(38, 2),
    "version"       integer NOT NULL DEFAULT 0,
    "deleted_at"    datetime(6)
);
CREATE INDEX "index_auction_on_status" ON "auction" ("status");
CREATE INDEX "index_auction_on_end_at" ON "auction" ("end_at");

CREATE TABLE "bid" (
    "id"         integer NOT NULL PRIMARY KEY AUTOINCREMENT,
    "auction_id" bigint NOT NULL,
    "bidder_id"  integer NOT NULL,
    "price"      integer NOT NULL,
    "status"     varchar(20) NOT NULL DEFAULT 'PLACED',
    "created_at" text NOT NULL DEFAULT CURRENT_TIMESTAMP,
    "address"    char(39)
);
CREATE INDEX "index_bid_on_auction_id" ON "bid" ("auction_id");

CREATE TABLE "winning_bid" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "auction_id" bigint, "bid_id" integer, "bidder_id" integer, "price" decimal, "paid" bool NOT NULL DEFAULT 0);
CREATE TABLE "user_schedule" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_id" integer, "auction_id" bigint, "note" text);
