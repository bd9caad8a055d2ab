//! Timers.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, Simulation, at, await_ledger, ledger, open_gate},
    support::{Database, eventually},
};

crate::tests! {
    Servers:
        a_timer_that_is_being_moved_gets_no_fate;
    All:
        timers_are_set_moved_and_cancelled,
        a_change_during_the_run_voids_it,
        a_handler_sets_and_cancels_timers,
        voided_runs_give_their_leases_back,
        a_cancel_never_misses_a_timer_that_is_being_moved,
        a_moved_timer_hides_no_other;
}

fn script(steps: Value) -> Value {
    json!({ "steps": steps })
}

async fn timers_are_set_moved_and_cancelled(db: Database) {
    let host = Simulation::probe(&db).await;
    let timer = host.trigger("probe", "timer");
    for key in ["kept", "moved", "cancelled"] {
        timer.set_timer(key, at("00:10:00"), script(json!([{ "write": key }, "write-time"]))).await;
    }
    timer.set_timer("moved", at("00:20:00"), script(json!([{"write": "moved"}]))).await;
    timer.send(Method::DELETE, "/timers/cancelled", "").await.expect(204);
    timer.send(Method::DELETE, "/timers/cancelled", "").await.refused(404, "no timer `cancelled`");

    host.go_to("00:09:59.999999");
    timer.set_timer("past", at("00:00:00"), script(json!([{"write": "past"}]))).await;
    await_ledger(&db, &["past"]).await;
    host.go_to("00:10:00");
    await_ledger(&db, &["past", "kept", "2030-01-01T00:10:00Z"]).await;
    host.go_to("00:20:00");
    await_ledger(&db, &["past", "kept", "2030-01-01T00:10:00Z", "moved"]).await;
    assert_eq!(timer.outcomes().await, ["cancelled", "succeeded", "succeeded", "succeeded"]);
}

async fn a_change_during_the_run_voids_it(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let timer = host.trigger("probe", "timer");
    for (runs, key) in [(1, "moved"), (2, "cancelled")] {
        timer.set_timer(key, rig::in_seconds(0), script(json!([{"await": "go"}, {"write": "old"}]))).await;
        timer.await_running(runs).await;
    }
    timer.set_timer("moved", rig::in_seconds(0), script(json!([{"write": "new"}]))).await;
    timer.send(Method::DELETE, "/timers/cancelled", "").await.expect(204);
    open_gate(&db, "go").await;
    timer.await_idle().await;
    assert_eq!(ledger(&db).await, ["new"]);
}

async fn a_handler_sets_and_cancels_timers(db: Database) {
    let host = Simulation::probe(&db).await;
    let timer = host.trigger("probe", "timer");
    let again =
        json!({"set-timer": {"key": "first", "at": at("00:30:00"), "script": script(json!([{"write": "again"}]))}});
    // Both are due in one batch, and the first cancels the second.
    let first = script(json!([{"write": "first"}, {"cancel-timer": "second"}, again]));
    timer.set_timer("first", at("00:01:00"), first).await;
    timer.set_timer("second", at("00:02:00"), script(json!([{"write": "second"}]))).await;
    host.go_to("00:05:00");
    eventually(["cancelled", "succeeded"], async || itertools::sorted(timer.outcomes().await).collect::<Vec<_>>())
        .await;
    host.go_to("00:30:00");
    await_ledger(&db, &["first", "again"]).await;
}

async fn voided_runs_give_their_leases_back(db: Database) {
    // A lease that was left behind would outlast the test.
    let host = rig::probe(&db, &["--lease", "1h"]).await;
    let timer = host.trigger("probe", "timer");
    for round in 0..25 {
        let old = script(json!([{"await": format!("go {round}")}, {"write": "old"}]));
        timer.set_timer("k", rig::in_seconds(0), old).await;
        timer.await_running(1).await;
        timer.set_timer("k", rig::in_seconds(3600), script(json!([]))).await;
        open_gate(&db, &format!("go {round}")).await;
        timer.await_running(0).await;
    }
    assert_eq!(timer.outcomes().await, ["repeated"; 25]);
}

async fn a_cancel_never_misses_a_timer_that_is_being_moved(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let timer = host.trigger("probe", "timer");
    for _ in 0..40 {
        let set = || timer.set_timer("k", rig::in_seconds(3600), Value::Null);
        set().await;
        tokio::join!(set(), timer.send(Method::DELETE, "/timers/k", "")).1.expect(204);
    }
}

async fn a_moved_timer_hides_no_other(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let timer = host.trigger("probe", "timer");
    timer.patch(json!({"batch": 1, "timeout": "1h"})).await;
    timer.set_timer("slow", rig::in_seconds(0), script(json!(["sleep"]))).await;
    timer.await_running(1).await;
    timer.set_timer("slow", rig::in_seconds(-60), script(json!([]))).await;
    timer.set_timer("other", rig::in_seconds(0), script(json!([{"write": "other"}]))).await;
    await_ledger(&db, &["other"]).await;
}

async fn a_timer_that_is_being_moved_gets_no_fate(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let timer = host.trigger("probe", "timer");
    timer.patch(json!({"attempts": 1})).await;
    db.run(&rig::set_timer(&db, "k", "2020-01-01T00:00:00Z", json!([{"await": "go"}, {"need": "never"}]))).await;
    timer.await_running(1).await;
    let application = db.begin(&rig::set_timer(&db, "k", "2099-01-01T00:00:00Z", json!([]))).await;
    rig::open_gate(&db, "go").await;
    eventually(["repeated"], async || timer.outcomes().await).await;

    application.rollback().await.unwrap();
    eventually(["repeated", "dead"], async || timer.outcomes().await).await;
}
