//! Tickhost's side of the comparison in `tests/peers`, on the tables of its `schema.sql`.

use serde::{Deserialize, Serialize};
use tickhost_sdk::prelude::*;

const AUCTION: Table = Table::named("auction");
const AUCTION_ID: Column<i64> = AUCTION.column("id");
const AUCTION_STATUS: Column<String> = AUCTION.column("status");

const HOLD: Table = Table::named("hold");
const HOLD_ID: Column<i64> = HOLD.column("id");
const HOLD_SEAT: Column<i64> = HOLD.column("seat_id");
const HOLD_STATUS: Column<String> = HOLD.column("status");

const SEAT: Table = Table::named("seat");
const SEAT_ID: Column<i64> = SEAT.column("id");
const SEAT_STATUS: Column<String> = SEAT.column("status");

const PROJECTION: Table = Table::named("projection");
const KEY: Column<i32> = PROJECTION.column("key");
const SEQ: Column<i32> = PROJECTION.column("seq");
const APPLIED: Column<i32> = PROJECTION.column("applied");

#[derive(Serialize, Deserialize)]
struct Job {
    id: i64,
}

#[derive(Serialize, Deserialize)]
struct Pack {
    jobs: Vec<Job>,
}

#[derive(Serialize, Deserialize)]
struct Change {
    key: i32,
    seq: i32,
}

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    let jobs = |name| Queue::<Job>::named(name).trigger();
    Plugin::new("workloads")
        .table(AUCTION.key(AUCTION_ID).machine(AUCTION_STATUS, [("ONGOING", "RESULT_PENDING")]))
        .table(HOLD.key(HOLD_ID).read(HOLD_SEAT).machine(HOLD_STATUS, [("ACTIVE", "EXPIRED")]))
        .table(SEAT.key(SEAT_ID).machine(SEAT_STATUS, [("HELD", "AVAILABLE")]))
        .table(PROJECTION.key(KEY).read((SEQ, APPLIED)).insert((KEY, SEQ, APPLIED)).update((SEQ, APPLIED)))
        .each(jobs("noop"), |_| Ok(()))
        .each(jobs("single"), |task| close().filter(AUCTION_ID.eq(task.data.id)).run())
        .each(jobs("branching"), close_or_fail)
        .batch(jobs("batch").batch_size(1000), |tasks| expire(tasks.iter().map(|task| &task.data)))
        .each(Queue::<Pack>::named("packed").trigger().batch_size(2), |task| expire(&task.data.jobs))
        .batch(Queue::<Change>::named("keyed").ordered_by("/key").trigger().batch_size(1000), |_| Ok(()))
        .batch(Queue::<Change>::named("ordered").ordered_by("/key").trigger().batch_size(1000), project)
        .each(Timers::<()>::named("lateness").trigger(), log_lateness)
}

fn close() -> tickhost_sdk::Update {
    AUCTION_STATUS.transition("ONGOING", "RESULT_PENDING")
}

fn close_or_fail(task: Task<Job>) -> Result<()> {
    let closed = close().by_key(&[task.data], AUCTION_ID, |job| job.id).run()?;
    match closed[..] {
        [true] => Ok(()),
        _ => Err(Error::permanent("the auction was not going on")),
    }
}

fn expire<'a>(jobs: impl IntoIterator<Item = &'a Job>) -> Result<()> {
    let holds = HOLD_ID.one_of(jobs.into_iter().map(|job| job.id));
    let seats = HOLD_STATUS.transition("ACTIVE", "EXPIRED").filter(holds).returning(HOLD_SEAT)?;
    SEAT_STATUS.transition("HELD", "AVAILABLE").filter(SEAT_ID.one_of(seats)).run()
}

/// Each change is applied by itself, and only on top of the one before it.
fn project(tasks: Vec<Task<Change>>) -> Result<()> {
    let firsts = tasks.iter().filter(|task| task.data.seq == 1);
    PROJECTION.insert_new((KEY, SEQ, APPLIED), firsts.map(|task| (task.data.key, 0, 0)), ())?;
    let changes = PROJECTION.update().increase(APPLIED, 1).by_key(&tasks, KEY, |task| task.data.key);
    changes.expect(SEQ, |task| task.data.seq - 1).set(SEQ, |task| task.data.seq).run().map(drop)
}

/// Logs how late a timer fired, in milliseconds.
fn log_lateness(task: Task<()>) -> Result<()> {
    let lateness = tickhost_sdk::now() - task.scheduled_at;
    report::info(lateness.as_seconds_f64() * 1000.0);
    Ok(())
}
