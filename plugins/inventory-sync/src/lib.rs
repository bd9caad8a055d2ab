//! Keeps rates and stock at the newest value that a partner has sent, in whatever order they arrive.

mod lenient;
mod tables;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tables::inventory::{self, PRICE, PROPERTY_ID, ROOM_ID, STAY_DATE, STOCK, UPDATED_AT};
use tickhost_sdk::prelude::*;

const UPDATES: Queue<Update> = Queue::named("updates").ordered_by("/property_id");
/// The queue `updates` again, for enqueueing updates as raw JSON.
const UNREAD: Queue<Box<RawValue>> = Queue::named("updates");
const PARTNER_URL: Setting =
    Setting::new("partner-url", "If set, the partner's whole inventory is read from here each night").url();
const PARTNER_TOKEN: Setting = Setting::new("partner-token", "The bearer token for the partner's API").secret();

/// What the partner's API answers.
#[derive(Deserialize)]
struct Page {
    items: Vec<Box<RawValue>>,
    /// The cursor of the next page, if there is one.
    #[serde(default)]
    next: Value,
}

/// What an update needs to join the queue.
#[derive(Deserialize)]
struct Keyed {
    #[serde(rename = "property_id", deserialize_with = "lenient::whole")]
    _property_id: i64,
}

tickhost_sdk::row! {
    /// A partner's webhook, and the row that it becomes.
    #[derive(Deserialize)]
    struct Update {
        #[serde(deserialize_with = "lenient::whole")]
        property_id: i64 = PROPERTY_ID,
        #[serde(deserialize_with = "lenient::whole")]
        room_id: i64 = ROOM_ID,
        #[serde(deserialize_with = "lenient::date")]
        stay_date: NaiveDate = STAY_DATE,
        #[serde(deserialize_with = "lenient::whole")]
        price: i64 = PRICE,
        #[serde(deserialize_with = "lenient::whole")]
        stock: i64 = STOCK,
        #[serde(deserialize_with = "lenient::instant")]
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
    let updates = UPDATES.trigger().on_dead(OnDead::Continue);

    Plugin::new("inventory-sync")
        .table(rows)
        .setting(PARTNER_URL)
        .setting(PARTNER_TOKEN)
        .batch(updates, apply)
        .each(Trigger::cron("reconcile", "0 3 * * *").calls_http(), reconcile)
}

fn apply(updates: Vec<Task<Update>>) -> Result<()> {
    let rows = updates.into_iter().map(|task| task.data);
    let fresh = inventory::TABLE.upsert_if_newer(Update::COLUMNS, rows, UPDATED_AT).map_err(dead_if_refused)?;
    report::count("stale_updates", fresh.iter().filter(|&&fresh| !fresh).count());
    Ok(())
}

/// Makes a task dead if its row was refused, since a retry would be refused too.
fn dead_if_refused(error: Error) -> Error {
    let is_refused = error.is_invalid() || error.constraint().is_some();
    if is_refused { Error::dead(error) } else { error }
}

/// Makes up for lost webhooks. Each page joins the queue, where one bad item holds back no other.
fn reconcile(_: Task<Tick>) -> Result<()> {
    let Some(url) = PARTNER_URL.get()? else { return Ok(()) };
    let mut first = http::Request::get(&url);
    if let Some(token) = PARTNER_TOKEN.get()? {
        first = first.bearer(&token);
    }
    let mut cursor: Option<String> = state::cursor()?;
    loop {
        let mut request = first.clone();
        if let Some(cursor) = &cursor {
            request = request.query("cursor", cursor);
        }
        let page: Page = request.send()?.json()?;
        let (items, strays): (Vec<_>, Vec<_>) = page.items.into_iter().partition(|item| has_property(item.get()));
        for item in &strays {
            report::warn(format_args!("an item has no property: {item}"));
        }
        report::count("stray_items", strays.len());
        UNREAD.enqueue(items)?;
        let next = match page.next {
            Value::Number(number) => number.to_string(),
            Value::String(text) if !text.is_empty() => text,
            _ => return Ok(()),
        };
        if cursor.as_ref() == Some(&next) {
            return Err(Error::retry("the partner's next page is the same page"));
        }
        cursor = Some(next);
        state::checkpoint(&cursor)?;
    }
}

/// Whether an item is an object with the `property_id` that orders the queue.
fn has_property(json: &str) -> bool {
    json.starts_with('{') && serde_json::from_str::<Keyed>(json).is_ok()
}
