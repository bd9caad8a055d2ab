//! Queues at full depth and on several hosts: order, concurrency and rates.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::{
    rig::{self, Simulation, await_ledger, event, ledger, open_gate, write},
    support::{Database, Host, eventually},
};

crate::tests! {
    All: one_long_key_runs_in_batches_beside_the_others, a_rate_spreads_tasks;
    Servers: three_hosts_keep_every_keys_order, an_enqueue_that_commits_late_is_not_lost, limits_hold_across_hosts;
}

const EVENTS: u64 = 100_000;

async fn three_hosts_keep_every_keys_order(db: Database) {
    let (first, _) = rig::web(&db).await;
    let hosts = [first, Host::start(&db, &[]).await, Host::start(&db, &[]).await];
    hosts[0].trigger("probe", "bulk").patch(json!({"backoff": "10ms"})).await;
    let mut random = fastrand::Rng::with_seed(5);
    let mut event = |id| {
        let fault = match random.u32(0..4000) {
            0 => Some("trap"),
            1..4 => Some("error"),
            _ => None,
        };
        json!({"key": format!("k{:03}", (random.f64().powi(4) * 500.0) as u32), "id": id, "fault": fault})
    };
    for (request, ids) in (0..EVENTS).chunks(2000).into_iter().map(Vec::from_iter).enumerate().collect_vec() {
        hosts[request % 3].trigger("probe", "bulk").enqueue(ids.into_iter().map(&mut event).collect()).await;
    }
    // Waiting a tenth at a time gives each tenth its own time limit.
    for done in (1..=10).map(|tenths| EVENTS * tenths / 10) {
        eventually(true, async || db.count("ledger").await >= done).await;
    }
    hosts[0].trigger("probe", "bulk").await_idle().await;

    let written = db.rows("SELECT entry FROM ledger ORDER BY left(entry, 4), id").await;
    assert_eq!(written.len() as u64, EVENTS);
    assert_eq!(written.iter().tuple_windows().find(|(before, after)| before >= after), None);
    assert_eq!(written.iter().map(|entry| &entry[..4]).dedup().count(), 500);
    for host in &hosts {
        assert!(host.metric(&["tickhost_tasks_succeeded_total"]).await > 0);
    }
    assert!(
        hosts[0].trigger("probe", "bulk").outcomes().await.iter().filter(|outcome| *outcome == "retrying").count() > 50
    );
}

async fn one_long_key_runs_in_batches_beside_the_others(db: Database) {
    let (host, _) = rig::web(&db).await;
    let bulk = host.trigger("probe", "bulk");
    bulk.patch(json!({"paused": true, "concurrency": 1})).await;
    for start in (0..EVENTS).step_by(20_000) {
        bulk.enqueue((start..start + 20_000).map(|id| json!({"key": "long", "id": id})).collect()).await;
    }
    bulk.enqueue(json!([{"key": "a", "id": 0}, {"key": "z", "id": 0}])).await;
    bulk.pause(false).await;
    eventually(EVENTS + 2, async || host.metric(&["tickhost_tasks_succeeded_total"]).await).await;
    let written = ledger(&db).await;
    assert!(written.iter().rposition(|entry| !entry.starts_with("long")).unwrap() <= 1000);
    assert!(written.iter().filter(|entry| entry.starts_with("long")).is_sorted());
    assert!(bulk.runs().await.len() < 110);
}

async fn an_enqueue_that_commits_late_is_not_lost(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    let low_id = db.begin(&rig::enqueue(&db, "each", &write("k", "late"))).await;
    each.enqueue(event("k", json!([{"await": "go"}, {"write": "running"}]))).await;
    each.await_running(1).await;
    low_id.commit().await.unwrap();
    each.enqueue(json!([write("k", "after both"), write("other", "other")])).await;
    await_ledger(&db, &["other"]).await;
    open_gate(&db, "go").await;
    await_ledger(&db, &["other", "running", "late", "after both"]).await;
}

async fn a_rate_spreads_tasks(db: Database) {
    let host = Simulation::probe(&db).await;
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"rate": "2/m"})).await;
    loose.enqueue(Value::Array(vec![event("", json!(["write-time"])); 4])).await;
    for (count, time) in [(1, "00:00:30"), (2, "00:20:00"), (3, "00:20:01")] {
        eventually(count, async || db.count("ledger").await).await;
        host.go_to(time);
    }
    assert_eq!(ledger(&db).await, ["00:00:00", "00:00:30", "00:20:00"].map(|time| format!("2030-01-01T{time}Z")));
    loose.patch(json!({"rate": null})).await;
    loose.await_idle().await;
}

async fn limits_hold_across_hosts(db: Database) {
    let hosts = [rig::probe(&db, &[]).await, Host::start(&db, &[]).await];
    let triggers = hosts.each_ref().map(|host| host.trigger("probe", "loose"));
    let spans = async |from: usize| {
        let time = |run: &Value, field: &str| rig::time(run[field].as_str().unwrap());
        triggers[0].await_idle().await;
        triggers[0].runs().await[from..]
            .iter()
            .map(|run| (time(run, "started-at"), time(run, "ended-at")))
            .sorted()
            .collect_vec()
    };
    for (from, settings) in
        [(0, json!({"batch": 1, "concurrency": 1})), (40, json!({"concurrency": 4, "rate": "20/s"}))]
    {
        triggers[0].patch(settings).await;
        for trigger in &triggers {
            trigger.enqueue(Value::Array(vec![write("", "x"); 20])).await;
        }
        let spans = spans(from).await;
        assert_eq!(spans.len(), 40);
        match from {
            0 => assert!(spans.iter().tuple_windows().all(|(before, after)| before.1 <= after.0), "{spans:?}"),
            // The bound is half of what the rate takes, because a run's record starts a little after its claim.
            _ => assert!((spans[39].0 - spans[0].0).num_milliseconds() > 1000, "{spans:?}"),
        }
    }
}
