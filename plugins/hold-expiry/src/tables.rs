//! The application's names. To use the plugin on other tables, change them here.

pub mod hold {
    use tickhost_sdk::prelude::*;

    pub const TABLE: Table = Table::named("hold");
    pub const ID: Column<i64> = TABLE.column("id");
    pub const SEAT_ID: Column<i64> = TABLE.column("seat_id");
    pub const STATUS: Column<String> = TABLE.column("status");
    pub const EXPIRES_AT: Column<Instant> = TABLE.column("expires_at");

    pub const ACTIVE: &str = "ACTIVE";
    pub const EXPIRED: &str = "EXPIRED";
}

pub mod seat {
    use tickhost_sdk::prelude::*;

    pub const TABLE: Table = Table::named("seat");
    pub const ID: Column<i64> = TABLE.column("id");
    pub const STATUS: Column<String> = TABLE.column("status");

    pub const HELD: &str = "HELD";
    pub const AVAILABLE: &str = "AVAILABLE";
}
