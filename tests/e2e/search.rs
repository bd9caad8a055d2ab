//! Finding by key, and dead tasks by filter.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    cli::shows,
    rig::{self, Simulation, at, event, open_gate, write},
    support::{Api, Database, eventually, host::assert_contains},
};

crate::tests! {
    All:
        a_key_is_found_at_each_stage,
        a_row_is_found_before_it_is_due,
        an_occurrence_is_found_by_its_time,
        old_records_are_reached,
        dead_tasks_are_chosen_by_filter,
        a_run_that_was_rolled_back_shows_with_its_log;
}

async fn find(host: &Api, key: &str) -> Vec<Value> {
    let key: String = url::form_urlencoded::byte_serialize(key.as_bytes()).collect();
    serde_json::from_value(host.get(&format!("/v1/teams/default/search?key={key}")).await["findings"].take()).unwrap()
}

async fn statuses(host: &Api, key: &str) -> Vec<Value> {
    find(host, key).await.iter().map(|finding| finding["status"].clone()).collect()
}

async fn a_key_is_found_at_each_stage(db: Database) {
    let host = Simulation::probe(&db).await;
    let key = "4\"2%\u{1b}[31m é";
    let each = host.trigger("probe", "each");
    each.patch(json!({"paused": true, "attempts": 2, "timeout": "1h"})).await;
    each.enqueue(event(key, json!([{"log": "so \u{1b}[2J far"}, {"await": "start"}, {"need": "go"}]))).await;
    assert_contains(&find(&host, key).await[0]["reason"], "paused");
    each.pause(false).await;
    eventually(["running"], async || statuses(&host, key).await).await;
    open_gate(&db, "start").await;
    eventually(["retrying", "retrying"], async || statuses(&host, key).await).await;
    host.go_to("00:00:05");
    eventually(["dead", "dead", "retrying"], async || statuses(&host, key).await).await;

    let mut shown = shows(&host, "task find 4", "", "No task").await;
    shown += &shows(&host, "run logs probe each", "", "so [2J far").await;
    assert!(!shown.contains('\u{1b}'));
    let found = find(&host, key).await;
    assert_eq!([&found[0]["attempts"], &found[1]["attempts"], &found[2]["attempts"]], [2, 2, 1]);
    assert_contains(&found[1]["reason"], "go is shut");
    assert_contains(&found[2]["log"], "far");

    open_gate(&db, "go").await;
    each.send(Method::POST, &format!("/tasks/{}/retry", found[0]["task"]), "").await.expect(204);
    eventually(["succeeded", "dead", "retrying"], async || statuses(&host, key).await).await;
    for other in ["4", "%", ",", "key", "retrying"] {
        assert_eq!(statuses(&host, other).await, [""; 0], "{other}");
    }
}

async fn a_row_is_found_before_it_is_due(db: Database) {
    let host = Simulation::probe(&db).await;
    db.run(&format!("INSERT INTO reminder VALUES (42, 'OPEN', {}, '[]')", db.time(at("00:10:00")))).await;
    let timer = host.trigger("probe", "timer");
    timer.set_timer(42, at("00:20:00"), json!({"steps": []})).await;
    shows(&host, "task find 42", "", "00:10:00Z probe/remind pending").await;
    assert_eq!([statuses(&host, "not a number").await, statuses(&host, "042").await].concat(), [""; 0]);

    host.go_to("00:10:00");
    eventually(["pending", "spent", "succeeded"], async || statuses(&host, "42").await).await;
    timer.send(Method::DELETE, "/timers/42", "").await.expect(204);
    let shown = shows(&host, "task find 42 --trigger timer", "", "the timer was cancelled").await;
    assert_eq!(shown.lines().count(), 2, "{shown}");
    host.send(Method::GET, "/v1/teams/default/search?key=42&plugin=prob", "").await.refused(404, "no such plugin");
}

async fn an_occurrence_is_found_by_its_time(db: Database) {
    let host = Simulation::probe(&db).await;
    host.trigger("probe", "delay").patch(json!({"every": "100d"})).await;
    host.run_until(&host.trigger("probe", "rate"), at("04:30:00")).await;
    assert_contains(&find(&host, "2030-01-01T02:00:00Z").await[0]["reason"], "missed");
    assert_eq!(statuses(&host, "2030-01-01T03:00:00Z").await, ["skipped"]);
    assert_eq!(statuses(&host, "2030-01-01T13:00:00+09:00").await, ["succeeded"]);
    assert_eq!(statuses(&host, "2030-01-01T04:00:01Z").await, [""; 0]);
}

async fn old_records_are_reached(db: Database) {
    let host = rig::probe(&db, &["--keep-runs", "100000"]).await;
    let columns = r#"trigger_id, version_id, scheduled_at, due_at, started_at, ended_at, tasks,
           succeeded, outcome, "keys", failures"#;
    let trigger = format!("(SELECT id FROM {} WHERE name = 'each')", db.own("trigger"));
    let now = chrono::Utc::now().timestamp_micros();
    let keys = r#"'["' || (i % 100) || '","first ' || i || '"]'"#;
    let record = format!("{trigger}, 1, {now}, {now}, {now}, {now}, 2, 2, 'succeeded', {keys}, '[]'");
    db.fill(&format!("{} ({columns})", db.own("run")), 12_000, &record).await;
    let all: Vec<Value> = serde_json::from_str(&shows(&host, "task find 1 --limit 1000 --json", "", "").await).unwrap();
    assert!(all.iter().map(|finding| finding["run"].as_i64().unwrap()).eq((0..120).rev().map(|n| n * 100 + 1)));
    shows(&host, "task find 1", "", "raise --limit").await;
}

async fn dead_tasks_are_chosen_by_filter(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1})).await;
    let needing = |key: &str, gate: &str| event(key, json!([{ "need": gate }, { "write": key }]));
    each.enqueue(json!([
        needing("a", "100%"),
        needing("b", "100%"),
        needing("c", "1000"),
        needing("d", "door"),
        write("d", "behind")
    ]))
    .await;
    each.await_tasks("dead", 4).await;
    assert_eq!(shows(&host, "task list probe each --error 100%", "", "dead").await.lines().count(), 3);

    open_gate(&db, "100%").await;
    shows(&host, "task retry probe each --error 100%", "", "retried 2").await;
    shows(&host, "task discard probe each --key d", "", "discarded 1").await;
    rig::await_entries(&db, &["a", "b", "behind"]).await;
    shows(&host, "task find d", "", "discarded by admin").await;
    shows(&host, "task discard probe each --key c --error door", "", "discarded 0").await;
    shows(&host, "task discard probe each --all", "", "discarded 1").await;
    assert_eq!(each.status().await["tasks"], json!({}));
}

async fn a_run_that_was_rolled_back_shows_with_its_log(db: Database) {
    let host = Simulation::probe(&db).await;
    let script = json!([{"log": "charged"}, {"await": "go"}]);
    db.run(&format!("INSERT INTO reminder VALUES (42, 'OPEN', {}, '{script}')", db.time(at("00:00:00")))).await;
    host.trigger("probe", "remind").await_running(1).await;
    db.run("UPDATE reminder SET status = 'PAID'").await;
    open_gate(&db, "go").await;
    eventually(true, async || statuses(&host, "42").await.last() == Some(&json!("repeated"))).await;
    assert_contains(&find(&host, "42").await.last().unwrap()["log"], "charged");
}
