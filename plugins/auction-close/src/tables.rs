//! The application's names. To use the plugin on other tables, change them here.

pub mod auction {
    use tickhost_sdk::prelude::*;

    pub const TABLE: Table = Table::named("auction");
    pub const ID: Column<i64> = TABLE.column("id");
    pub const STATUS: Column<String> = TABLE.column("status");
    pub const END_AT: Column<Instant> = TABLE.column("end_at");
    pub const RESERVE_PRICE: Column<Option<i64>> = TABLE.column("reserve_price");
    pub const WINNER_ID: Column<i64> = TABLE.column("winner_id");
    pub const FINAL_PRICE: Column<i64> = TABLE.column("final_price");
    pub const VERSION: Column<i64> = TABLE.column("version");

    pub const ONGOING: &str = "ONGOING";
    pub const RESULT_PENDING: &str = "RESULT_PENDING";
    pub const WON: &str = "WON";
    pub const FAIL: &str = "FAIL";
}

pub mod bid {
    use tickhost_sdk::prelude::*;

    pub const TABLE: Table = Table::named("bid");
    pub const ID: Column<i64> = TABLE.column("id");
    pub const AUCTION_ID: Column<i64> = TABLE.column("auction_id");
    pub const BIDDER_ID: Column<i64> = TABLE.column("bidder_id");
    pub const PRICE: Column<i64> = TABLE.column("price");
    pub const STATUS: Column<String> = TABLE.column("status");
    pub const CREATED_AT: Column<Instant> = TABLE.column("created_at");

    pub const PLACED: &str = "PLACED";
    pub const WON: &str = "WON";
}

pub mod winning_bid {
    use tickhost_sdk::prelude::*;

    pub const TABLE: Table = Table::named("winning_bid");
    /// Auction, bid, bidder and price.
    pub const COLUMNS: (Column<i64>, Column<i64>, Column<i64>, Column<i64>) =
        (TABLE.column("auction_id"), TABLE.column("bid_id"), TABLE.column("bidder_id"), TABLE.column("price"));
}

pub mod user_schedule {
    use tickhost_sdk::prelude::*;

    pub const TABLE: Table = Table::named("user_schedule");
    /// User and auction.
    pub const COLUMNS: (Column<i64>, Column<i64>) = (TABLE.column("user_id"), TABLE.column("auction_id"));
}
