//! Long jobs, and a plugin's own state.

use serde_json::{Value, json};

use crate::{
    rig::{self, SHORT_LEASE, Simulation, await_entries, await_ledger, event, ledger, open_gate, write},
    support::{Database, Host, eventually},
};

crate::tests! {
    All:
        a_killed_job_goes_on_where_it_stopped,
        a_checkpoint_starts_attempts_and_time_afresh,
        the_next_tick_gets_the_cursor,
        a_deadline_can_make_checkpoints,
        a_moved_timer_cannot_make_one,
        state_is_swapped_one_run_at_a_time,
        conflicting_rows_can_be_left_out,
        the_log_commits_with_each_checkpoint;
    Servers:
        a_frozen_host_cannot_make_one;
}

const PAGES: [&str; 3] = ["[1, 2]", "[3, 4]", "[5, 6]"];

fn purge(pause_ms: u64) -> Value {
    json!([{"purge": {"page": 2, "pause_ms": pause_ms}}])
}

/// Adds accounts. Those with a balance are not deleted, so only the cursor keeps a page from being done twice.
async fn accounts(db: &Database, count: u64) {
    db.fill("account (id, balance)", count, "i, i % 2").await;
}

async fn a_killed_job_goes_on_where_it_stopped(db: Database) {
    let host = rig::probe(&db, SHORT_LEASE).await;
    accounts(&db, 6).await;
    open_gate(&db, "wait 6").await;
    // The long job starts in a batch with others, and must get a run of its own.
    let events = json!([write("a", "before"), event("b", purge(0)), write("c", "after")]);
    host.trigger("probe", "batch").enqueue(events).await;
    await_entries(&db, &[PAGES[0], PAGES[1], "after", "before"]).await;
    host.kill().await;

    open_gate(&db, "go").await;
    let _host = Host::start(&db, SHORT_LEASE).await;
    await_entries(&db, &[PAGES[0], PAGES[1], PAGES[2], "after", "before"]).await;
    assert_eq!(db.rows("SELECT id FROM account ORDER BY id").await, ["1", "3", "5"]);
}

async fn a_checkpoint_starts_attempts_and_time_afresh(db: Database) {
    let host = Simulation::probe(&db).await;
    accounts(&db, 24).await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 2, "timeout": "2s", "backoff": "1m"})).await;
    for gate in ["stop 2", "stop 24"] {
        open_gate(&db, gate).await;
    }
    each.enqueue(event("k", purge(250))).await;
    eventually(["retrying"], async || each.outcomes().await).await;

    // Eleven pages take longer than the timeout, and then the second failure counts as the first.
    db.run("DELETE FROM gate WHERE name = 'stop 2'").await;
    host.go_to("00:02:00");
    eventually(["retrying", "retrying"], async || each.outcomes().await).await;
    let task = each.tasks("pending").await.remove(0);
    assert_eq!((&task["attempts"], &task["error"], db.count("ledger").await), (&json!(1), &json!("told to stop"), 11));
}

async fn the_next_tick_gets_the_cursor(db: Database) {
    let host = Simulation::probe(&db).await;
    host.trigger("probe", "delay").pause(true).await;
    let rate = host.trigger("probe", "rate");
    accounts(&db, 6).await;
    db.run("INSERT INTO gate VALUES ('rate purges'), ('stop 6')").await;
    host.run_until(&rate, rig::at("01:00:00")).await;
    db.run("DELETE FROM gate WHERE name = 'stop 6'").await;
    host.run_until(&rate, rig::at("02:00:00")).await;
    assert_eq!(ledger(&db).await, PAGES);

    // After a success, the job starts from the beginning.
    host.run_until(&rate, rig::at("03:00:00")).await;
    assert_eq!(ledger(&db).await[3..], ["[1, 3]", "[5]"]);
}

async fn a_deadline_can_make_checkpoints(db: Database) {
    let host = rig::probe(&db, SHORT_LEASE).await;
    accounts(&db, 6).await;
    open_gate(&db, "wait 6").await;
    let reminder = format!(
        "INSERT INTO reminder (id, due_at, script) VALUES (1, {}, '{}')",
        db.time(rig::in_seconds(-1)),
        purge(0)
    );
    db.run(&reminder).await;
    await_ledger(&db, &PAGES[..2]).await;
    host.kill().await;

    open_gate(&db, "go").await;
    let host = Host::start(&db, SHORT_LEASE).await;
    host.trigger("probe", "remind").await_idle().await;
    assert_eq!(ledger(&db).await, [&PAGES[..], &["reminder 1"]].concat());
}

async fn a_moved_timer_cannot_make_one(db: Database) {
    let host = rig::probe(&db, &[]).await;
    accounts(&db, 6).await;
    open_gate(&db, "wait 4").await;
    let timer = host.trigger("probe", "timer");
    timer.set_timer("k", rig::in_seconds(0), json!({"steps": purge(0)})).await;
    await_ledger(&db, &PAGES[..1]).await;
    timer.set_timer("k", rig::in_seconds(3600), Value::Null).await;
    open_gate(&db, "go").await;
    timer.await_running(0).await;
    assert_eq!(ledger(&db).await, PAGES[..1]);
}

async fn a_frozen_host_cannot_make_one(db: Database) {
    let frozen = rig::probe(&db, SHORT_LEASE).await;
    accounts(&db, 6).await;
    open_gate(&db, "wait 4").await;
    let each = frozen.trigger("probe", "each");
    each.enqueue(event("k", purge(0))).await;
    await_ledger(&db, &PAGES[..1]).await;
    frozen.signal("STOP").await;

    // The task is still there, under another host's lease, when the first host wakes.
    db.run("INSERT INTO gate VALUES ('go'), ('stop 4')").await;
    let other = Host::start(&db, SHORT_LEASE).await;
    eventually(true, async || {
        other.trigger("probe", "each").runs().await.iter().any(|run| run["reason"] == "told to stop")
    })
    .await;
    other.trigger("probe", "each").pause(true).await;
    other.trigger("probe", "each").await_running(0).await;
    db.run("DELETE FROM gate WHERE name = 'stop 4'").await;
    frozen.signal("CONT").await;
    frozen.signal("TERM").await;
    frozen.exits_cleanly().await;
    assert_eq!(ledger(&db).await, PAGES[..1]);
}

async fn state_is_swapped_one_run_at_a_time(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"batch": 1, "attempts": 10_000})).await;
    loose.enqueue(vec![event("", json!([{"count": "visits"}])); 40].into()).await;
    loose.await_idle().await;
    assert_eq!(ledger(&db).await, (1..=40).map(|count| count.to_string()).collect::<Vec<_>>());
}

async fn conflicting_rows_can_be_left_out(db: Database) {
    let host = rig::probe(&db, &[]).await;
    accounts(&db, 2).await;
    host.trigger("probe", "each").enqueue(event("k", json!([{"open": [2, 3, 3, 1]}]))).await;
    await_ledger(&db, &["[3]"]).await;
}

async fn the_log_commits_with_each_checkpoint(db: Database) {
    let host = rig::probe(&db, SHORT_LEASE).await;
    let steps = json!([{"log": "kept"}, {"write": "corrected"}, "checkpoint", {"log": "lost"}, {"await": "go"}]);
    host.trigger("probe", "each").enqueue(event("k", steps)).await;
    await_ledger(&db, &["corrected"]).await;
    host.kill().await;

    let host = Host::start(&db, SHORT_LEASE).await;
    let each = host.trigger("probe", "each");
    eventually(false, async || each.runs().await.is_empty()).await;
    assert_eq!(each.runs().await[0]["log"].as_str().map(str::trim), Some("info: kept"));
}
