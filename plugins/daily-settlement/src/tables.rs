//! The application's names. To use the plugin on other tables, change them here.

pub mod auction {
    use tickhost_sdk::prelude::*;

    pub const TABLE: Table = Table::named("auction");
    pub const STATUS: Column<String> = TABLE.column("status");
    pub const END_AT: Column<Instant> = TABLE.column("end_at");
    pub const FINAL_PRICE: Column<i64> = TABLE.column("final_price");

    pub const UNSETTLED: [&str; 2] = ["ONGOING", "RESULT_PENDING"];
    pub const WON: &str = "WON";
}

pub mod settlement {
    use tickhost_sdk::prelude::*;

    pub const TABLE: Table = Table::named("settlement");
    pub const BUSINESS_DATE: Column<NaiveDate> = TABLE.column("business_date");
    pub const AUCTIONS: Column<i64> = TABLE.column("auctions");
    pub const TOTAL: Column<i64> = TABLE.column("total");
}
