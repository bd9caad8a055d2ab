//! One key, request or transaction holds up no other.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::{
    mirror::{self, deadline, read_only},
    rig::{self, await_entries, enqueue, write},
    support::{Database, Host, eventually},
};

crate::tests! {
    All: a_long_key_is_released_a_step_at_a_time, a_refused_request_fails_alone, a_backlog_is_counted_page_by_page,
        due_rows_are_counted_page_by_page, a_format_pauses_no_other_tables_deadline;
    Servers: an_open_enqueue_holds_up_no_delayed_event;
}

async fn an_open_enqueue_holds_up_no_delayed_event(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.pause(true).await;
    let soon = rig::in_seconds(1);
    for key in ["a", "b", "c"] {
        db.run(&db.add_event("probe", "each", write(key, &format!("{key} 1")), Some(soon))).await;
    }
    eventually(true, async || chrono::Utc::now() > soon).await;
    let mut application = db.begin(&enqueue(&db, "each", &write("b", "b 2"))).await;

    each.pause(false).await;
    each.enqueue(write("c", "c 2")).await;
    await_entries(&db, &["a 1", "b 1", "c 1", "c 2"]).await;
    application.try_run(&enqueue(&db, "each", &write("a", "a 2"))).await.unwrap();
    application.commit().await.unwrap();
    let by_key = async || db.rows("SELECT entry FROM ledger ORDER BY left(entry, 1), id").await;
    eventually(["a 1", "a 2", "b 1", "b 2", "c 1", "c 2"], by_key).await;
}

async fn a_long_key_is_released_a_step_at_a_time(db: Database) {
    const BEHIND: u64 = 12_000;
    let (host, _peer) = rig::web(&db).await;
    let bulk = host.trigger("probe", "bulk");
    bulk.patch(json!({"attempts": 1})).await;
    bulk.enqueue(json!({"key": "k", "id": 0, "fault": "fail"})).await;
    let dead = bulk.await_tasks("dead", 1).await.remove(0);
    bulk.pause(true).await;
    bulk.enqueue((1..=BEHIND).map(|id| json!({"key": "k", "id": id})).collect()).await;
    // Claims would withhold these tasks too, but only one page per claim.
    db.run(&format!("UPDATE {} SET state = 'withheld' WHERE state = 'queued'", db.own("task"))).await;

    bulk.send(Method::DELETE, &format!("/tasks/{}", dead["id"]), "").await.expect(204);
    assert!(db.count(&format!("{} WHERE state = 'withheld'", db.own("task"))).await > BEHIND / 2);
    bulk.enqueue(json!({"key": "k", "id": BEHIND + 1})).await;
    bulk.pause(false).await;
    eventually(BEHIND + 1, async || db.count("ledger").await).await;
    assert!(rig::ledger(&db).await.is_sorted());
}

/// Requests that arrive together share a commit.
async fn a_refused_request_fails_alone(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let loose = host.trigger("probe", "loose");
    loose.pause(true).await;
    let refuse_bad_payloads = db.pick(
        "CREATE TRIGGER picky BEFORE INSERT ON tickhost_task WHEN NEW.payload LIKE '%bad%' \
         BEGIN SELECT RAISE(ABORT, 'no'); END",
        "ALTER TABLE tickhost.task ADD CHECK (payload NOT LIKE '%bad%')",
        "ALTER TABLE tickhost_task ADD CHECK (payload NOT LIKE '%bad%')",
    );
    db.run(refuse_bad_payloads).await;
    let entries = (0..100).map(|n| if n % 25 == 24 { "bad" } else { "good" });
    let sent = entries.clone().map(|entry| loose.send(Method::POST, "/events", write("", entry).to_string()));
    for (entry, reply) in entries.zip(join_all(sent).await) {
        assert_eq!(reply.status == 202, entry == "good", "{}", reply.text);
    }
    assert_eq!(loose.status().await["backlog"], 96);
}

async fn a_backlog_is_counted_page_by_page(db: Database) {
    const EACH: u64 = 45_000;
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.pause(true).await;
    each.enqueue(write("k", "first")).await;
    let trigger = db.rows(&format!("SELECT trigger_id FROM {}", db.own("task"))).await.remove(0);
    let into = format!(r#"{} (trigger_id, scheduled_at, state, "key", due_at, attempts, error)"#, db.own("task"));
    let groups =
        [("queued", "'k'", "NULL"), ("pending", "NULL", "7"), ("dead", "NULL", "NULL"), ("dead", "'k' || i", "NULL")];
    for (state, key, due_at) in groups {
        db.fill(&into, EACH, &format!("{trigger}, 7, '{state}', {key}, {due_at}, 1, 'no ' || i || '.'")).await;
    }

    let status = each.status().await;
    assert_eq!(status["tasks"], json!({"queued": EACH + 1, "pending": EACH, "dead": 2 * EACH}));
    let rare = each.send(Method::GET, "/tasks?state=dead&error=no%2044444.", "").await.expect(200);
    assert_eq!(
        rare.as_array().unwrap().iter().map(|task| &task["key"]).collect::<Vec<_>>(),
        [&json!(null), &json!("k44444")]
    );
    let refusal = host.send(Method::DELETE, "/v1/teams/default/plugins/probe", "").await;
    refusal.refused(409, &format!("are dead ({})", 4 * EACH + 1));
}

/// A host with a deadline on `t`, which is paused because all of its rows are old.
async fn with_old_rows(db: &Database, rows: u64) -> Host {
    let time = db.pick(
        "datetime(i / 3, 'unixepoch')",
        "timestamp 'epoch' + i / 3 * interval '1 s'",
        "TIMESTAMP '1970-01-01 00:00:00' + INTERVAL i DIV 3 SECOND",
    );
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, at timestamp); CREATE INDEX t_at ON t (at)").await;
    db.fill("t", rows, &format!("i, {time}")).await;
    let host = Host::start(db, &["--column-zone", "UTC"]).await;
    let tables = [read_only("t", &["id"], &["id", "at"])];
    let triggers = [deadline("t", "at", json!({}), None)];
    mirror::upload(&host, json!({"tables": tables, "triggers": triggers})).await.expect(201);
    host
}

async fn due_rows_are_counted_page_by_page(db: Database) {
    let host = with_old_rows(&db, 45_000).await;
    assert_eq!(host.trigger("mirror", "due").status().await["due-rows"], 45_000);
}

async fn a_format_pauses_no_other_tables_deadline(db: Database) {
    let host = with_old_rows(&db, 10).await;
    let due = host.trigger("mirror", "due");
    due.patch(json!({"paused": false, "rate": "1/h"})).await;
    db.run("CREATE TABLE other (at timestamp)").await;
    host.send(Method::PUT, "/v1/time-columns/other/at", r#"{"format": "Asia/Seoul"}"#).await.expect(200);
    assert_eq!(due.status().await["policy"]["paused"], false);
}
