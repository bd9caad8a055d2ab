//! Timers.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{self, Simulation, at, await_ledger, ledger, open_gate},
    support::{Database, eventually},
};

crate::tests! {
    Both: timers_are_set_moved_and_cancelled, a_change_during_the_run_voids_it, a_handler_sets_and_cancels_timers;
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
    timer
        .set_timer("first", at("00:01:00"), script(json!([{"write": "first"}, {"cancel-timer": "second"}, again])))
        .await;
    timer.set_timer("second", at("00:02:00"), script(json!([{"write": "second"}]))).await;
    host.go_to("00:05:00");
    eventually(["cancelled", "succeeded"], async || itertools::sorted(timer.outcomes().await).collect::<Vec<_>>())
        .await;
    host.go_to("00:30:00");
    await_ledger(&db, &["first", "again"]).await;
}
