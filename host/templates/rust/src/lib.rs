//! Expires each coupon when its `valid_until` arrives.

use tickhost_sdk::prelude::*;

const COUPON: Table = Table::named("coupon");
const ID: Column<i64> = COUPON.column("id");
const STATUS: Column<String> = COUPON.column("status");
const VALID_UNTIL: Column<Instant> = COUPON.column("valid_until");

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    Plugin::new("my-plugin")
        .table(COUPON.key(ID).read(VALID_UNTIL).machine(STATUS, [("OPEN", "EXPIRED")]))
        .batch(Trigger::deadline("expire", VALID_UNTIL, ID).filter(STATUS.eq("OPEN")), expire)
}

fn expire(coupons: Vec<Task<i64>>) -> Result<()> {
    report::info(format_args!("expiring {} coupons", coupons.len()));
    let ids = coupons.iter().map(|coupon| coupon.data);
    STATUS.transition("OPEN", "EXPIRED").filter(ID.one_of(ids)).run()
}
