//! The plugin of the fault harness. Every task appends to a ledger, so any that commits twice shows.

use serde::{Deserialize, Serialize};
use tickhost_sdk::{Missed, Overlap, prelude::*};

const EFFECT: Table = Table::named("effect");
const ENTRY: (Column<String>, Column<i64>, Column<i64>) =
    (EFFECT.column("kind"), EFFECT.column("n"), EFFECT.column("due_ms"));

const REMINDER: Table = Table::named("reminder");
const NUMBER: Column<i64> = REMINDER.column("n");
const DUE_AT: Column<Instant> = REMINDER.column("due_at");

const TALLY: Table = Table::named("tally");
const TALLY_NUMBER: Column<i64> = TALLY.column("n");
const TOTAL: Column<i64> = TALLY.column("total");

/// How many checkpoints a long job makes.
const STEPS: i64 = 3;

const LOOSE: Queue<Job> = Queue::named("loose");
const FOLLOW_UP: Queue<Job> = Queue::named("follow-up");
const ORDERED: Queue<Job> = Queue::named("ordered").ordered_by("/key");
const DELAYED: Queue<Job> = Queue::named("delayed").ordered_by("/key");
const TALLIES: Queue<Job> = Queue::named("tally");
const TIMER: Timers<Job> = Timers::named("timer");
const OUT: Outbox = Outbox::named("out");
const URL: Setting = Setting::new("url", "Where messages go").url();

/// A task's payload. The sender says what is to happen, so that the checker alone knows what to expect.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Job {
    n: i64,
    due_ms: i64,
    then: Option<Then>,
    /// Whether this is a timer that the application is about to move.
    is_draft: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Then {
    Steps,
    FollowUp,
    Message,
    FailOnce,
    FailForGood,
}

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    fn eager<T>(trigger: Trigger<T>) -> Trigger<T> {
        trigger.backoff(Duration::from_millis(50))
    }
    let every_one = |schedule| eager(schedule).missed(Missed::All).overlap(Overlap::Allow);
    Plugin::new("ledger")
        .table(EFFECT.keyless().insert(ENTRY))
        .table(REMINDER.key(NUMBER).read(DUE_AT))
        .table(TALLY.key(TALLY_NUMBER).update(TOTAL))
        .setting(URL)
        .outbox(eager(OUT.trigger()))
        .each(eager(LOOSE.trigger()), |task| perform("loose", &[task]))
        .each(eager(FOLLOW_UP.trigger()), |task| perform("follow-up", &[task]))
        .batch(eager(ORDERED.trigger()), |tasks| perform("ordered", &tasks))
        .batch(eager(DELAYED.trigger()), |tasks| perform("delayed", &tasks))
        .each(eager(TIMER.trigger()), fire)
        .each(eager(TALLIES.trigger()), count)
        .each(eager(Trigger::open("brief")), |task| perform("brief", &[task]))
        .batch(eager(Trigger::deadline("reminder", DUE_AT, (NUMBER, DUE_AT))), remind)
        .each(every_one(Trigger::cron("cron", "* * * * * *")), |tick| note("cron", tick.scheduled_at))
        .each(every_one(Trigger::fixed_rate("rate", Duration::from_millis(250))), |tick| {
            note("rate", tick.scheduled_at)
        })
}

fn perform(kind: &str, tasks: &[Task<Job>]) -> Result<()> {
    for task in tasks.iter().filter(|task| matches!(task.data.then, Some(Then::Steps))) {
        take_steps(task.data.n)?;
    }
    EFFECT.insert(ENTRY, tasks.iter().map(|task| (kind.to_owned(), task.data.n, task.data.due_ms)))?;
    for task in tasks {
        let n = task.data.n;
        match task.data.then {
            Some(Then::FollowUp) => FOLLOW_UP.enqueue([Job { n, ..Job::default() }])?,
            Some(Then::Message) => OUT.send([Message::post(URL).json(&n)?])?,
            Some(Then::FailOnce) if task.attempt == 1 => return Err(task.blame(Error::retry("told to fail once"))),
            Some(Then::FailForGood) => return Err(task.blame(Error::permanent("told to fail for good"))),
            Some(Then::Steps | Then::FailOnce) | None => {}
        }
    }
    Ok(())
}

fn take_steps(n: i64) -> Result<()> {
    for step in state::cursor()?.unwrap_or(0)..STEPS {
        EFFECT.insert(ENTRY, [("step".to_owned(), n * STEPS + step, 0)])?;
        state::checkpoint(&(step + 1))?;
    }
    Ok(())
}

/// Handles a timer. The pause lets the application move a draft while it runs.
fn fire(task: Task<Job>) -> Result<()> {
    if !task.data.is_draft {
        return perform("timer", &[task]);
    }
    std::thread::sleep(Duration::from_millis(10));
    EFFECT.insert(ENTRY, [("draft".to_owned(), task.data.n, 0)])
}

/// Adds one to a tally. This is the handler's only write, so that the host merges the updates of a batch.
fn count(task: Task<Job>) -> Result<()> {
    TALLY.update().filter(TALLY_NUMBER.eq(task.data.n)).increase(TOTAL, 1).run()
}

/// Handles deadlines. Their rows stay as they are, so only the lease check at commit keeps a stale run from
/// committing. The pause gives faults time to make the run stale.
fn remind(rows: Vec<Task<(i64, Instant)>>) -> Result<()> {
    const PAUSE_MS: i64 = 100;
    std::thread::sleep(Duration::from_millis(PAUSE_MS.unsigned_abs()));
    let entries = rows.iter().map(|row| {
        let (number, due_at) = row.data;
        ("reminder".to_owned(), number, due_at.timestamp_millis() + PAUSE_MS)
    });
    EFFECT.insert(ENTRY, entries)
}

fn note(kind: &str, at: Instant) -> Result<()> {
    EFFECT.insert(ENTRY, [(kind.to_owned(), at.timestamp_micros(), at.timestamp_millis())])
}
