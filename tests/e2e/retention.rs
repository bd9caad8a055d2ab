//! What is deleted in time, and what never is.

use chrono::TimeDelta;
use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, Simulation, at, event, run_script},
    support::{Database, eventually},
};

crate::tests! {
    All:
        old_records_and_keys_go_and_dead_tasks_stay,
        successes_do_not_push_out_failures,
        a_backfill_never_repeats_what_was_forgotten;
}

/// Restarts the host `days` into the year, because a host makes its first retention pass as it starts.
async fn restart(host: Simulation, db: &Database, days: i64, flags: &[&str]) -> Simulation {
    for schedule in ["rate", "delay"] {
        host.trigger("probe", schedule).pause(true).await;
    }
    host.stop().await;
    Simulation::start(db, at("00:00:00") + TimeDelta::days(days), flags).await
}

async fn old_records_and_keys_go_and_dead_tasks_stay(db: Database) {
    let host = Simulation::probe(&db).await;
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"attempts": 1})).await;
    let claim =
        |key, days: Option<u64>| json!({"write-once": {"key": key, "keep_seconds": days.map(|days| days * 86_400)}});
    run_script(&loose, json!([claim("brief", Some(1)), claim("long", Some(365)), claim("for ever", None)])).await;
    run_script(&loose, json!(["trap"])).await;
    let into = format!("{} (scope, owner_id, \"key\", expires_at)", db.own("idempotency"));
    db.fill(&into, 2500, "'event', 1, '' || i, 0").await;

    let keys = format!("SELECT known.key FROM {} known ORDER BY 1", db.own("idempotency"));
    let host = restart(host, &db, 89, &[]).await;
    eventually(["for ever", "long"], async || db.rows(&keys).await).await;
    assert_eq!(host.trigger("probe", "loose").outcomes().await, ["succeeded", "dead"]);

    let host = restart(host, &db, 91, &[]).await;
    eventually([""; 0], async || host.trigger("probe", "loose").outcomes().await).await;
    assert_eq!(host.trigger("probe", "loose").tasks("dead").await.len(), 1);
}

async fn successes_do_not_push_out_failures(db: Database) {
    let host = rig::probe(&db, &["--keep-runs", "3"]).await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"batch": 1})).await;
    run_script(&each, json!(["give-up"])).await;
    // A busy host does not wait for the interval.
    each.enqueue((0..300).map(|n| event(&format!("{n:03}"), json!([]))).collect()).await;
    each.await_idle().await;
    eventually(true, async || each.runs().await.len() < 200).await;
    host.kill().await;

    let host = crate::support::Host::start(&db, &["--keep-runs", "3"]).await;
    eventually(["failed", "succeeded", "succeeded", "succeeded"], async || {
        host.trigger("probe", "each").outcomes().await
    })
    .await;
}

async fn a_backfill_never_repeats_what_was_forgotten(db: Database) {
    let host = Simulation::probe(&db).await;
    let cron = host.trigger("probe", "cron");
    cron.patch(json!({"cron": "0 1,2 1 1 *"})).await;
    host.run_until(&cron, at("01:00:00")).await;
    host.run_until(&cron, at("02:00:00")).await;

    let host = restart(host, &db, 1, &["--keep-runs", "1"]).await;
    let cron = host.trigger("probe", "cron");
    eventually(["succeeded"], async || cron.outcomes().await).await;
    let backfill = async |from, rerun| {
        let range = json!({"from": at(from), "to": at("03:00:00"), "rerun": rerun});
        cron.send(Method::POST, "/backfills", range.to_string()).await
    };
    backfill("00:00:00", false).await.refused(409, "up to 2030-01-01T01:00:00Z have been deleted");
    assert_eq!(backfill("01:30:00", false).await.expect(202), json!({"accepted": 0, "left-out": 1}));
    assert_eq!(backfill("00:00:00", true).await.expect(202)["accepted"], 2);
}
