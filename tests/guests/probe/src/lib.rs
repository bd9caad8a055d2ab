//! A plugin for the tests. Its tasks carry scripts, which say what to do and how to go wrong.

mod script;
mod web;

use script::{Script, Step};
use tickhost_sdk::prelude::*;

const LEDGER: Table = Table::named("ledger");
const ENTRY: Column<String> = LEDGER.column("entry");
const GATE: Table = Table::named("gate");
const GATE_NAME: Column<String> = GATE.column("name");
const ACCOUNT: Table = Table::named("account");
const ACCOUNT_ID: Column<i64> = ACCOUNT.column("id");
const ACCOUNT_STATUS: Column<String> = ACCOUNT.column("status");
const BALANCE: Column<i64> = ACCOUNT.column("balance");
const REMINDER: Table = Table::named("reminder");
const REMINDER_ID: Column<i64> = REMINDER.column("id");
const REMINDER_STATUS: Column<String> = REMINDER.column("status");
const DUE_AT: Column<Instant> = REMINDER.column("due_at");
const REMINDER_SCRIPT: Column<String> = REMINDER.column("script");

const SPLIT: Function<(String, i32), String> = Function::named("split");

const EACH: Queue<Script> = Queue::named("each").ordered_by("/key");
const BATCH: Queue<Script> = Queue::named("batch").ordered_by("/key");
const LOOSE: Queue<Script> = Queue::named("loose");
const TIMER: Timers<Script> = Timers::named("timer");

/// The tests write over the dots in the built file, to get other plugins without building them.
static VARIANT: &str = "probe variant: ........................";

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    let variant = std::hint::black_box(VARIANT)["probe variant: ".len()..].trim_end_matches('.');
    let hour = Duration::from_secs(3600);
    let reminders =
        Trigger::deadline("remind", DUE_AT, (REMINDER_ID, REMINDER_SCRIPT)).filter(REMINDER_STATUS.eq("OPEN"));
    let accounts = ACCOUNT
        .key(ACCOUNT_ID)
        .read(BALANCE)
        .update(BALANCE)
        .insert(ACCOUNT_ID)
        .delete()
        .machine(ACCOUNT_STATUS, [("OPEN", "CLOSED")]);
    let name = if variant == "bad name" { "Bad Name" } else { "probe" };
    let plugin = Plugin::new(name)
        .table(LEDGER.keyless().read(ENTRY).insert(ENTRY))
        .table(GATE.key(GATE_NAME))
        .table(accounts)
        .table(REMINDER.key(REMINDER_ID).read((REMINDER_STATUS, DUE_AT, REMINDER_SCRIPT)))
        .each(EACH.trigger(), |task| task.data.perform(&task))
        .batch(BATCH.trigger(), |tasks| tasks.iter().try_for_each(|task| task.data.perform(task)))
        .each(TIMER.trigger(), |task| task.data.perform(&task))
        .each(Trigger::fixed_rate("rate", hour), |tick| note_tick("rate", &tick))
        .each(Trigger::fixed_delay("delay", hour), |tick| note_tick("delay", &tick))
        .each(Trigger::cron("cron", "0 0 29 2 *"), |tick| note_tick("cron", &tick))
        .batch(reminders, |tasks| tasks.iter().try_for_each(remind));
    let plugin = if variant == "web" { web::extend(plugin) } else { plugin };

    match variant {
        "without loose" => plugin,
        "loose as timer" => plugin.each(Timers::<()>::named("loose").trigger(), |_| Ok(())),
        "twin triggers" => plugin.each(EACH.trigger(), |_| Ok(())),
        "zero interval" => plugin.each(Trigger::fixed_rate("busy", Duration::ZERO), |_| Ok(())),
        "hourly" => plugin.each(Trigger::cron("hourly", "0 * * * *"), |_| Ok(())),
        "bad cron" => plugin.each(Trigger::cron("odd", "0 0 32 * *"), |_| Ok(())),
        "panics" => panic!("no manifest today"),
        "queries" => GATE.select(GATE_NAME).fetch().map(|_| plugin).expect("the host traps first"),
        "unknown table" => plugin.table(extra("nowhere", "id")),
        "unknown column" => plugin.table(extra("extra", "nothing")),
        "host's table" => plugin.table(extra("tickhost_token", "hash")),
        "host's schema" => plugin.table(extra("tickhost.token", "hash")),
        "catalogue" => plugin.table(extra("pg_class", "relname")),
        "key not unique" => plugin.table(Table::named("extra").key(Table::named("extra").column::<i64>("id"))),
        "fixed origin" => plugin.origin("https://api.example.com"),
        "secret greeting" => plugin.setting(Setting::new("greeting", "No longer plain").secret()),
        "wants more" => plugin.table(extra("extra", "id")),
        "with function" => plugin.function(&SPLIT).each(LOOSE.trigger(), |task| task.data.perform(&task)),
        _ => plugin.each(LOOSE.trigger(), |task| task.data.perform(&task)),
    }
}

fn extra(table: &'static str, column: &'static str) -> tickhost_sdk::TableAccess {
    let table = Table::named(table);
    table.keyless().read(table.column::<tickhost_sdk::Value>(column))
}

/// Writes a tick to the ledger. Ticks have no payload, so rows of `gate` tell them how to behave.
fn note_tick(name: &str, tick: &Task<Tick>) -> Result<()> {
    if script::is_open(&format!("{name} waits"))? {
        Step::Await(format!("{name} goes on")).perform(tick)?;
    }
    if script::is_open(&format!("{name} purges"))? {
        return Step::Purge { page: 2, pause_ms: 0 }.perform(tick);
    }
    if script::is_open(&format!("{name} fails"))? {
        return Err(Error::retry("told to fail"));
    }
    let date = if name == "cron" { format!(" for {}", tick.data.date) } else { String::new() };
    LEDGER.insert(ENTRY, [format!("{name} {:?}{date}", tick.scheduled_at)])
}

fn remind(task: &Task<(i64, String)>) -> Result<()> {
    let (id, steps) = &task.data;
    Script { steps: serde_json::from_str(steps)? }.perform(task)?;
    LEDGER.insert(ENTRY, [format!("reminder {id}")])
}
