//! One team's trouble is not another's.

use serde_json::{Value, json};

use crate::{
    rig::{self, Simulation, event, run_script},
    support::{Api, Database, Host, eventually, host::assert_contains},
};

crate::tests! {
    All:
        spinning_guests_and_a_backlog_leave_room,
        a_plugin_that_keeps_trapping_backs_off,
        so_does_one_that_calls_http,
        a_plugin_that_cannot_be_loaded_is_set_aside;
}

async fn neighbour(host: &Api) -> Api {
    let neighbour = host.new_team("neighbour").await;
    neighbour.install("probe").await;
    neighbour
}

async fn spinning_guests_and_a_backlog_leave_room(db: Database) {
    let host = rig::probe(&db, &["--workers", "4", "--lease", "2s"]).await;
    let neighbour = neighbour(&host).await;
    let loose = host.trigger("probe", "loose");
    let batch = host.trigger("probe", "batch");
    batch.patch(json!({"paused": true, "concurrency": 64})).await;
    let id = db.rows(&format!("SELECT min(id) FROM {} WHERE name = 'batch'", db.own("trigger"))).await.remove(0);
    let into = format!("{} (trigger_id, scheduled_at, due_at, state, payload)", db.own("task"));
    db.fill(&into, 200_000, &format!(r#"{id}, 0, 0, 'pending', '{{"steps":[{{"write":"backlog"}}]}}'"#)).await;
    loose.patch(json!({"batch": 1, "concurrency": 64, "timeout": "1h"})).await;
    loose.enqueue(Value::Array(vec![event("", json!(["spin"])); 100])).await;
    loose.await_running(4).await;
    batch.pause(false).await;

    // Every worker spins for good, and the backlog has the team's part of the reserve.
    let slow = neighbour.trigger("probe", "each");
    let began = rig::in_seconds(0);
    slow.enqueue(event("k", json!([{"await": "go"}, {"write": "neighbour"}]))).await;
    slow.await_running(1).await;
    eventually(true, async || rig::in_seconds(-3) > began).await;
    rig::open_gate(&db, "go").await;
    eventually(["succeeded"], async || slow.outcomes().await).await;
    assert!((1..200_000).contains(&db.count("ledger WHERE entry = 'backlog'").await));
    assert_eq!(loose.outcomes().await, [""; 0]);
}

async fn a_plugin_that_keeps_trapping_backs_off(db: Database) {
    let host = Simulation::probe(&db).await;
    let neighbour = neighbour(&host).await;
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"batch": 1, "attempts": 1, "concurrency": 1})).await;
    loose.enqueue(Value::Array(vec![event("", json!(["trap"])); 100])).await;
    loose.await_tasks("dead", 20).await;
    assert_eq!(run_script(&neighbour.trigger("probe", "loose"), json!([])).await["outcome"], "succeeded");
    assert_eq!(loose.tasks("dead").await.len(), 20);
    host.go_to("00:00:01");
    loose.await_tasks("dead", 21).await;

    host.upload(crate::support::guests::probe_variant("second version")).await.expect(201);
    loose.await_tasks("dead", 41).await;
}

async fn so_does_one_that_calls_http(db: Database) {
    let host = Simulation::start(&db, rig::at("00:00:00"), &[]).await;
    rig::install_web(&host, &db).await;
    let neighbour = neighbour(&host).await;
    let web = host.trigger("probe", "web");
    web.patch(json!({"attempts": 1, "concurrency": 1})).await;
    web.enqueue(Value::Array(vec![event("", json!(["trap"])); 100])).await;
    web.await_tasks("dead", 20).await;
    for _ in 0..3 {
        assert_eq!(run_script(&neighbour.trigger("probe", "loose"), json!([])).await["outcome"], "succeeded");
    }
    assert_eq!(web.tasks("dead").await.len(), 20);
}

async fn a_plugin_that_cannot_be_loaded_is_set_aside(db: Database) {
    let host = rig::probe(&db, &[]).await;
    neighbour(&host).await;
    host.kill().await;
    db.run(&format!(
        "UPDATE {} SET digest = 'damaged', component = substr(component, 1, 5000) WHERE id = 1",
        db.own("version")
    ))
    .await;
    db.run(&format!("INSERT INTO reminder (id, due_at) VALUES (1, {})", db.time(rig::in_seconds(-1)))).await;

    let host = Host::start(&db, &[]).await;
    host.trigger("probe", "each").enqueue(rig::write("k", "waits")).await;
    rig::await_ledger(&db, &["reminder 1"]).await;
    assert_contains(&host.plugin("probe").await["problem"], "not a valid component");
    assert_eq!(host.metric(&["tickhost_compilations_total"]).await, 1);
    host.install("probe").await;
    rig::await_entries(&db, &["reminder 1", "reminder 1", "waits"]).await;
}
