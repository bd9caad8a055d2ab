//! Keeps rates and stock at the newest value that a partner has sent, in whatever order they arrive.

mod tables;

use serde::Deserialize;
use tables::inventory::{self, PRICE, PROPERTY_ID, ROOM_ID, STAY_DATE, STOCK, UPDATED_AT};
use tickhost_sdk::prelude::*;

const UPDATES: Queue<Update> = Queue::named("updates").ordered_by("/property_id");

tickhost_sdk::row! {
    /// A partner's webhook, and the row that it becomes.
    #[derive(Deserialize)]
    struct Update {
        property_id: i64 = PROPERTY_ID,
        room_id: i64 = ROOM_ID,
        stay_date: NaiveDate = STAY_DATE,
        price: i64 = PRICE,
        stock: i64 = STOCK,
        updated_at: Instant = UPDATED_AT,
    }
}

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    let rows = inventory::TABLE
        .key((PROPERTY_ID, ROOM_ID, STAY_DATE))
        .read(UPDATED_AT)
        .insert(Update::COLUMNS)
        .update((PRICE, STOCK, UPDATED_AT));
    // An update that the database refuses must not keep its property's other rooms out of date.
    // If it is retried later, its `updated_at` keeps it from undoing a newer one.
    let updates = UPDATES.trigger().attempts(3).on_dead(OnDead::Continue);

    Plugin::new("inventory-sync").table(rows).batch(updates, apply)
}

fn apply(updates: Vec<Task<Update>>) -> Result<()> {
    let fresh =
        inventory::TABLE.upsert_if_newer(Update::COLUMNS, updates.into_iter().map(|task| task.data), UPDATED_AT)?;
    report::count("stale_updates", fresh.iter().filter(|&&fresh| !fresh).count());
    Ok(())
}
