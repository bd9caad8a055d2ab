//! `hold-expiry`.

use serde_json::json;

use crate::{
    rig::{self, in_seconds},
    support::{Database, Host, eventually, host::assert_contains},
};

crate::tests! {
    All | Orm:
        statements_grow_with_batches_not_holds,
        a_kill_changes_nothing,
        only_free_seats_are_freed,
        a_row_that_cannot_be_written_holds_back_no_other,
        the_sweep_alone_is_enough;
    Servers:
        two_hosts_free_seats_that_have_two_holds;
}

const HOLDS: u64 = 10_000;
const EXPIRED: &str = "hold WHERE status = 'EXPIRED'";

/// Starts a host on holds that have run out, one for each seat, with the triggers paused.
async fn backlog(db: &Database, holds: u64, batch: u32) -> Host {
    let host = rig::shipped(db, "hold-expiry").await;
    host.trigger("hold-expiry", "sweep").pause(true).await;
    host.trigger("hold-expiry", "expire").patch(json!({"paused": true, "batch": batch})).await;
    db.run("CREATE TABLE history (hold_id bigint CHECK (hold_id <> -1))").await;
    db.after_status_change("hold", "INSERT INTO history VALUES (NEW.id)").await;
    db.fill("seat (id, status)", holds, "i, 'HELD'").await;
    db.fill("hold (id, seat_id, expires_at)", holds, &format!("i, i, {}", db.time(in_seconds(-1)))).await;
    host
}

async fn check_all_expired_once(db: &Database, holds: u64) {
    eventually(holds, async || db.count(EXPIRED).await).await;
    assert_eq!(db.count("seat WHERE status <> 'AVAILABLE'").await, 0);
    assert_eq!(db.count("history").await, holds);
}

async fn statements_grow_with_batches_not_holds(db: Database) {
    let host = backlog(&db, HOLDS, 1000).await;
    let expire = host.trigger("hold-expiry", "expire");
    assert_eq!(expire.status().await["due-rows"], HOLDS);
    let before = host.metric(&["tickhost_statements_total"]).await;
    expire.pause(false).await;
    check_all_expired_once(&db, HOLDS).await;

    let statements = host.metric(&["tickhost_statements_total"]).await - before;
    let batches = expire.runs().await.len() as u64;
    // MySQL's wake-ups are polled, and its writes take several steps.
    let each = if db.is_mysql() { 200 } else { 40 };
    assert!(batches <= 20 && statements <= each * batches, "{statements} statements in {batches} batches");
}

async fn a_kill_changes_nothing(db: Database) {
    let host = backlog(&db, HOLDS, 25).await;
    host.trigger("hold-expiry", "expire").pause(false).await;
    let _host = rig::kill_midway(host, &db, EXPIRED, HOLDS).await;
    check_all_expired_once(&db, HOLDS).await;
}

async fn the_sweep_alone_is_enough(db: Database) {
    let host = backlog(&db, 300, 1000).await;
    host.trigger("hold-expiry", "sweep").patch(json!({"paused": false, "every": "100ms"})).await;
    check_all_expired_once(&db, 300).await;
}

async fn only_free_seats_are_freed(db: Database) {
    let host = rig::shipped(&db, "hold-expiry").await;
    let past = db.time(in_seconds(-1));
    let future = db.time(in_seconds(3600));
    db.run(&format!(
        "INSERT INTO seat (id, status) VALUES (1, 'HELD'), (2, 'SOLD'), (3, 'HELD'), (4, 'SOLD'), (5, 'HELD');
         INSERT INTO hold (id, seat_id, status, expires_at) VALUES
         (1, 1, 'ACTIVE', {past}), (2, 2, 'CONFIRMED', {past}), (3, 3, 'ACTIVE', {future}),
         (4, 4, 'ACTIVE', {past}), (5, 5, 'ACTIVE', {past}), (6, 5, 'ACTIVE', {future})"
    ))
    .await;
    host.trigger("hold-expiry", "expire").await_idle().await;
    assert_eq!(
        db.rows("SELECT status FROM hold ORDER BY id").await,
        ["EXPIRED", "CONFIRMED", "ACTIVE", "EXPIRED", "EXPIRED", "ACTIVE"]
    );
    assert_eq!(db.rows("SELECT status FROM seat ORDER BY id").await, ["AVAILABLE", "SOLD", "HELD", "SOLD", "HELD"]);
}

async fn a_row_that_cannot_be_written_holds_back_no_other(db: Database) {
    let host = backlog(&db, 2000, 1000).await;
    db.after_status_change("seat", "INSERT INTO history SELECT -1 FROM (SELECT 1) AS one WHERE NEW.id = 7").await;
    let expire = host.trigger("hold-expiry", "expire");
    expire.patch(json!({"paused": false, "attempts": 3, "backoff": "10ms"})).await;

    let dead = expire.await_tasks("dead", 1).await;
    assert_eq!((&dead[0]["key"], &dead[0]["attempts"]), (&json!("7"), &json!(3)));
    assert_contains(&dead[0]["error"], "constraint");
    expire.await_idle().await;
    assert_eq!(db.rows("SELECT id FROM hold WHERE status = 'ACTIVE'").await, ["7"]);
    assert_eq!(db.rows("SELECT id FROM seat WHERE status = 'HELD'").await, ["7"]);

    db.run("UPDATE hold SET status = 'CONFIRMED' WHERE id = 7").await;
    expire.await_tasks("dead", 0).await;
    assert_eq!(expire.outcomes().await.last().unwrap(), "cancelled");
}

async fn two_hosts_free_seats_that_have_two_holds(db: Database) {
    let first = backlog(&db, 2000, 20).await;
    let _second = Host::start(&db, &[]).await;
    // Each seat's second hold is due a moment after its first, so that they fall into batches that run at once.
    let due = db.time_after(in_seconds(-3600), "id");
    let seat = "(id - 1 - (id - 1) % 40) / 2 + (id - 1) % 20 + 1";
    db.run(&format!("UPDATE hold SET seat_id = {seat}, expires_at = {due}")).await;
    db.run("DELETE FROM seat WHERE id > 1000").await;
    first.trigger("hold-expiry", "expire").pause(false).await;
    check_all_expired_once(&db, 2000).await;
}
