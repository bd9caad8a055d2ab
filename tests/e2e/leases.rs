//! Crashes, shutdowns, locks and several hosts.

use serde_json::json;

use crate::{
    rig::{self, SHORT_LEASE, await_entries, await_ledger, event, ledger, open_gate, write},
    support::{Database, Host, eventually, host::assert_contains},
};

crate::tests! {
    All:
        a_shutdown_waits_for_runs,
        a_shutdown_that_gives_up_charges_nothing,
        a_task_that_outlives_its_hosts_runs_out_of_attempts;
    Servers:
        a_frozen_host_cannot_commit,
        a_long_run_keeps_its_lease,
        the_application_wins_a_conflict,
        hosts_share_the_concurrency_limit;
    Postgres:
        waiting_for_a_claim_does_not_set_the_clock_back;
    Sqlite:
        a_second_host_is_refused,
        the_application_can_write_between_slow_runs;
}

/// Starts a run that waits for the gate `go`, and then writes.
async fn start_slow_run(host: &Host) {
    let each = host.trigger("probe", "each");
    each.enqueue(event("k", json!([{"await": "go"}, {"write": "done"}]))).await;
    each.await_running(1).await;
}

async fn a_shutdown_waits_for_runs(db: Database) {
    let host = rig::probe(&db, &[]).await;
    start_slow_run(&host).await;
    host.signal("TERM").await;
    eventually(true, async || host.client.get(format!("{}/healthz", host.url)).send().await.is_err()).await;
    open_gate(&db, "go").await;
    host.exits_cleanly().await;
    assert_eq!(ledger(&db).await, ["done"]);
}

async fn a_shutdown_that_gives_up_charges_nothing(db: Database) {
    let host = rig::probe(&db, &["--drain", "0s", "--lease", "1h"]).await;
    host.trigger("probe", "each").patch(json!({"attempts": 1})).await;
    start_slow_run(&host).await;
    host.signal("TERM").await;
    host.exits_cleanly().await;

    open_gate(&db, "go").await;
    let host = Host::start(&db, &[]).await;
    await_ledger(&db, &["done"]).await;
    assert_eq!(host.trigger("probe", "each").outcomes().await, ["repeated", "succeeded"]);
}

async fn a_task_that_outlives_its_hosts_runs_out_of_attempts(db: Database) {
    let host = rig::probe(&db, SHORT_LEASE).await;
    host.trigger("probe", "batch").patch(json!({"attempts": 1})).await;
    host.trigger("probe", "batch").enqueue(json!([event("a", json!(["sleep"])), write("b", "neighbour")])).await;
    host.trigger("probe", "batch").await_running(1).await;
    host.kill().await;

    let host = Host::start(&db, SHORT_LEASE).await;
    await_ledger(&db, &["neighbour"]).await;
    host.trigger("probe", "batch").await_running(1).await;
    host.kill().await;

    let host = Host::start(&db, SHORT_LEASE).await;
    assert_contains(&host.trigger("probe", "batch").await_tasks("dead", 1).await[0]["error"], "the lease ran out");
}

/// Only the lease check at the commit can stop the frozen host: its row still matches, and no renewal is due that
/// would find the lease gone.
async fn a_frozen_host_cannot_commit(db: Database) {
    let frozen = rig::probe(&db, &["--lease", "1h"]).await;
    db.run(r#"INSERT INTO reminder (id, due_at, script) VALUES (1, now(), '[{"await": "go"}]')"#).await;
    frozen.trigger("probe", "remind").await_running(1).await;
    frozen.signal("STOP").await;
    open_gate(&db, "go").await;
    db.run(&format!("UPDATE {} SET expires_at = 0", db.own("lease"))).await;
    let _other = Host::start(&db, &[]).await;
    await_ledger(&db, &["reminder 1"]).await;

    frozen.signal("CONT").await;
    frozen.signal("TERM").await;
    frozen.exits_cleanly().await;
    assert_eq!(ledger(&db).await, ["reminder 1"]);
}

async fn a_long_run_keeps_its_lease(db: Database) {
    let host = rig::probe(&db, &["--lease", "3s"]).await;
    start_slow_run(&host).await;
    let _other = Host::start(&db, &[]).await;
    rig::await_renewals(&db).await;
    open_gate(&db, "go").await;
    eventually(["succeeded"], async || host.trigger("probe", "each").outcomes().await).await;
}

async fn the_application_wins_a_conflict(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.run("INSERT INTO account (id) VALUES (1), (2)").await;
    let application = db.begin("UPDATE account SET balance = 100 WHERE id = 1").await;
    let batch = host.trigger("probe", "batch");
    batch.patch(json!({"attempts": 1})).await;
    let deposit = |id: i32| event(&format!("k{id}"), json!([{"deposit": {"amounts": [[id, 1]], "up_to": 1000}}]));
    batch.enqueue([1, 2].map(deposit).into()).await;
    await_ledger(&db, &["[true]"]).await;
    let waiting = batch.await_tasks("pending", 1).await.remove(0);
    assert_contains(&waiting["error"], "lock conflict");

    application.commit().await.unwrap();
    eventually(["101", "1"], async || db.rows("SELECT balance FROM account ORDER BY id").await).await;
}

async fn hosts_share_the_concurrency_limit(db: Database) {
    let first = rig::probe(&db, &[]).await;
    let second = Host::start(&db, &[]).await;
    let loose = first.trigger("probe", "loose");
    loose.patch(json!({"concurrency": 2, "batch": 1})).await;
    for host in [&first, &second, &first, &second] {
        host.trigger("probe", "loose").enqueue(event("", json!([{"await": "go"}, {"write": "done"}]))).await;
    }
    loose.await_running(2).await;
    // Once each host has done later work, it has also had its chance at the two events that still wait.
    for (host, entry) in [(&first, "a"), (&second, "b")] {
        host.trigger("probe", "each").enqueue(write(entry, entry)).await;
    }
    await_entries(&db, &["a", "b"]).await;
    assert_eq!(loose.status().await["running"], 2);
    open_gate(&db, "go").await;
    await_entries(&db, &["a", "b", "done", "done", "done", "done"]).await;
}

async fn a_second_host_is_refused(db: Database) {
    let _first = Host::start(&db, &[]).await;
    assert_contains(&Host::refusal(&mut Host::command(&db.url, &[])).await, "another host has");
}

async fn waiting_for_a_claim_does_not_set_the_clock_back(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let other_claim = db.begin("SELECT FROM tickhost.trigger WHERE name = 'each' FOR UPDATE").await;
    host.trigger("probe", "each").enqueue(event("k", json!(["write-time"]))).await;
    let waiting = "pg_stat_activity WHERE datname = current_database()
                   AND wait_event_type = 'Lock' AND query_start < now() - interval '300 ms'";
    eventually(1, async || db.count(waiting).await).await;
    let released = db.rows("SELECT clock_timestamp()").await.remove(0);
    other_claim.commit().await.unwrap();
    eventually(1, async || db.count("ledger").await).await;
    assert_eq!(db.count(&format!("ledger WHERE CAST(entry AS timestamptz) >= '{released}'")).await, 1);
}

async fn the_application_can_write_between_slow_runs(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let loose = host.trigger("probe", "loose");
    // Each run holds the file for its full second, and the next is always waiting.
    loose.patch(json!({"batch": 1, "attempts": 10_000, "backoff": "10ms"})).await;
    loose.enqueue(vec![event("", json!([{"write": "x"}, "sleep"])); 6].into()).await;
    for gate in ["a", "b", "c"] {
        let runs = loose.runs().await.len();
        eventually(true, async || loose.runs().await.len() > runs).await;
        db.run(&format!("PRAGMA busy_timeout = 5000; INSERT INTO gate VALUES ('{gate}')")).await;
    }
    assert_eq!(db.count("gate").await, 3);
}
