//! The application's names. To use the plugin on other tables, change them here.

pub mod inventory {
    use tickhost_sdk::prelude::*;

    pub const TABLE: Table = Table::named("inventory");
    pub const PROPERTY_ID: Column<i64> = TABLE.column("property_id");
    pub const ROOM_ID: Column<i64> = TABLE.column("room_id");
    pub const STAY_DATE: Column<NaiveDate> = TABLE.column("stay_date");
    pub const PRICE: Column<i64> = TABLE.column("price");
    pub const STOCK: Column<i64> = TABLE.column("stock");
    pub const UPDATED_AT: Column<Instant> = TABLE.column("updated_at");
}
