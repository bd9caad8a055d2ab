//! The plugin that `docs/writing-an-sdk.md` describes.

mod operation;
mod queries;

use operation::Event;
use queries::{Found, Ripe, Totals};
use serde::Deserialize;
use tickhost_sdk::{Decimal, Json, prelude::*, uuid::Uuid};

const SAMPLE: Table = Table::named("sample");
const SAMPLE_ID: Column<i64> = SAMPLE.column("id");
const FLAG: Column<Option<bool>> = SAMPLE.column("flag");
const AT: Column<Option<Instant>> = SAMPLE.column("at");

const ITEM: Table = Table::named("item");
const ID: Column<i64> = ITEM.column("id");
const STATUS: Column<String> = ITEM.column("status");
const N: Column<Option<i64>> = ITEM.column("n");
const VERSION: Column<i64> = ITEM.column("version");

const NOTE: Table = Table::named("note");
const WORDS: Column<String> = NOTE.column("words");

const GREETING: Setting = Setting::new("greeting", "Plain text").default("hello");
const URL: Setting = Setting::new("url", "Where requests and messages go").url();
const TOKEN: Setting = Setting::new("token", "A secret").secret();

const DO: Queue<Event> = Queue::named("do").ordered_by("/key");
const WAKE: Timers = Timers::named("wake");
const OUT: Outbox = Outbox::named("out");

tickhost_sdk::row! {
    struct Sample {
        id: i64 = SAMPLE_ID,
        flag: Option<bool> = FLAG,
        whole: Option<i64> = SAMPLE.column("whole"),
        ratio: Option<f64> = SAMPLE.column("ratio"),
        exact: Option<Decimal> = SAMPLE.column("exact"),
        words: Option<String> = SAMPLE.column("words"),
        bytes: Option<Vec<u8>> = SAMPLE.column("bytes"),
        token: Option<Uuid> = SAMPLE.column("token"),
        doc: Option<Json<serde_json::Value>> = SAMPLE.column("doc"),
        day: Option<NaiveDate> = SAMPLE.column("day"),
        at: Option<Instant> = AT,
    }
}

#[derive(Deserialize)]
struct CopyEvent {
    from: i64,
    to: i64,
}

#[derive(Deserialize)]
struct SiftEvent {
    text: String,
    bad: bool,
}

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    let items = ITEM.key(ID).read((N, VERSION)).insert((ID, N, VERSION)).update((N, VERSION)).delete();
    let due = Trigger::deadline("due", AT, SAMPLE_ID).filter(FLAG.eq(true));
    let ripe = Trigger::deadline("ripe", Ripe::column::<Instant>("due_at"), Ripe::COLUMNS).base(ITEM);
    Plugin::new("conformance")
        .setting(GREETING)
        .setting(URL)
        .setting(TOKEN)
        .table(SAMPLE.key(SAMPLE_ID).read(Sample::COLUMNS).insert(Sample::COLUMNS))
        .table(items.machine(STATUS, [("NEW", "DONE")]))
        .table(NOTE.keyless().insert(WORDS))
        .query(Totals::query())
        .query(Found::query())
        .query(Ripe::query())
        .each(ripe, queries::ripen)
        .outbox(OUT.trigger())
        .batch(Queue::named("copy").trigger(), |tasks| tasks.iter().try_for_each(copy))
        .batch(Queue::named("sift").trigger(), sift)
        .each(Queue::<serde::de::IgnoredAny>::named("fetch").trigger().calls_http(), |_| fetch())
        .each(WAKE.trigger(), |task| note(format_args!("woke {}", task.key.unwrap_or_default())))
        .each(Trigger::cron("daily", "0 9 * * *").zone("Asia/Seoul"), |tick| {
            note(format_args!("daily {}", tick.data.date))
        })
        .batch(due, |rows| rows.iter().try_for_each(|row| note(format_args!("due {}", row.data))))
        .each(DO.trigger().attempts(3), operation::perform)
}

fn note(words: impl ToString) -> Result<()> {
    NOTE.insert(WORDS, [words.to_string()])
}

fn copy(task: &Task<CopyEvent>) -> Result<()> {
    let sample = SAMPLE.select(Sample::COLUMNS).filter(SAMPLE_ID.eq(task.data.from)).one()?;
    SAMPLE.insert(Sample::COLUMNS, [Sample { id: task.data.to, ..sample }])
}

fn sift(tasks: Vec<Task<SiftEvent>>) -> Result<()> {
    NOTE.insert(WORDS, tasks.iter().map(|task| task.data.text.clone()))?;
    match tasks.iter().find(|task| task.data.bad) {
        Some(task) => Err(task.blame(Error::permanent("it is bad"))),
        None => Ok(()),
    }
}

fn fetch() -> Result<()> {
    let response = http::Request::get(&URL.parse::<String>()?).send()?;
    note(format_args!("{} {}", response.status, String::from_utf8_lossy(&response.body)))
}
