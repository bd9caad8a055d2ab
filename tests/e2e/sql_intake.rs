//! Events and timers from plain SQL, inside the application's own transactions.

use reqwest::Method;
use serde_json::json;
use sqlx::postgres::PgListener;

use crate::{
    rig::{self, BELL, Simulation, await_ledger, enqueue, ledger, open_gate, set_timer, write},
    support::{Database, eventually, host::assert_contains},
};

crate::tests! {
    All: events_commit_or_roll_back_with_the_application, timers_are_set_moved_and_cancelled, a_move_voids_the_run,
        mistakes_fail_the_statement, due_delayed_events_go_first, sql_and_http_take_the_same_events,
        each_spelling_of_a_time_is_read_rightly;
    Servers: a_timer_in_an_open_transaction_holds_up_no_other;
    Postgres: only_a_sleeping_host_is_notified, a_dropped_listener_comes_back, the_replica_role_gets_an_error;
    Sqlite: the_bell_rings, bytes_are_taken_as_text, a_task_that_cannot_be_read_dies_alone;
}

fn cancel_timer(db: &Database, key: &str) -> String {
    if db.is_mysql() {
        return format!("CALL tickhost_cancel_timer(NULL, 'probe', 'timer', '{key}');");
    }
    format!(
        "DELETE FROM {} WHERE team = 'default' AND plugin = 'probe' AND trigger = 'timer' AND key = '{key}';",
        db.own("timer")
    )
}

async fn events_commit_or_roll_back_with_the_application(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.pause(true).await;
    let numbered = |entry: &str| json!({"key": 7, "steps": [{"write": entry}]});
    db.run(&format!("BEGIN; {} COMMIT", enqueue(&db, "each", &numbered("first")))).await;
    let event = enqueue(&db, "each", &numbered("never"));
    let timer = set_timer(&db, "k", "2020-01-01T00:00:00Z", json!([{"write": "never"}]));
    db.run(&format!("BEGIN; {event} {timer} ROLLBACK")).await;
    each.enqueue(write("7", "second")).await;
    db.run(&enqueue(&db, "each", &write("7", "third"))).await;
    assert!(each.tasks("queued").await.iter().all(|task| task["key"] == "7"));

    each.pause(false).await;
    await_ledger(&db, &["first", "second", "third"]).await;
    db.run(&enqueue(&db, "loose", &json!({"steps": [{"write": "fourth"}]}))).await;
    await_ledger(&db, &["first", "second", "third", "fourth"]).await;
}

async fn timers_are_set_moved_and_cancelled(db: Database) {
    let host = Simulation::probe(&db).await;
    for key in ["moved", "cancelled"] {
        db.run(&set_timer(&db, key, "2030-01-01 00:10:00Z", json!([{"write": "old"}]))).await;
    }
    let move_one = set_timer(&db, "moved", "2030-01-01T09:20:00.000001+09:00", json!([{"write": "new"}]));
    let cancel_other = cancel_timer(&db, "cancelled");
    db.run(&format!("BEGIN; {move_one} {cancel_other} COMMIT")).await;
    db.run(&format!("BEGIN; {} ROLLBACK", cancel_timer(&db, "moved"))).await;
    let timer = host.trigger("probe", "timer");
    assert_eq!(timer.await_tasks("pending", 1).await[0]["due-at"], "2030-01-01T00:20:00.000001Z");
    if !db.is_mysql() {
        assert_eq!(db.rows(&format!("SELECT key FROM {}", db.own("timer"))).await, ["moved"]);
    }

    host.go_to("00:30:00");
    await_ledger(&db, &["new"]).await;
    let cancelled = timer.runs().await.remove(0);
    assert_eq!((&cancelled["outcome"], &cancelled["keys"]), (&json!("cancelled"), &json!(["cancelled"])));
}

async fn a_move_voids_the_run(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.run(&set_timer(&db, "k", "2020-01-01T00:00:00Z", json!([{"await": "go"}, {"write": "old"}]))).await;
    host.trigger("probe", "timer").await_running(1).await;
    db.run(&set_timer(&db, "k", "2020-01-01T00:00:00Z", json!([{"write": "new"}]))).await;
    open_gate(&db, "go").await;
    host.trigger("probe", "timer").await_idle().await;
    assert_eq!(ledger(&db).await, ["new"]);
}

async fn mistakes_fail_the_statement(db: Database) {
    let _host = rig::probe(&db, &[]).await;
    for (statement, cause) in [
        (enqueue(&db, "nothing", &json!({})), "no active plugin"),
        (enqueue(&db, "timer", &json!({})), "no active plugin"),
        (enqueue(&db, "each", &json!({})), "order key"),
        (enqueue(&db, "each", &json!({"key": true})), "order key"),
        (enqueue(&db, "loose", &json!([1])), "must be a JSON object"),
        (enqueue(&db, "loose", &json!({})).replace("{}", "{"), db.pick("JSON", "json", "JSON")),
        (enqueue(&db, "loose", &json!({"x": "x".repeat(300_000)})), "262144 bytes"),
        (set_timer(&db, "", "2030-01-01T00:00:00Z", json!([])), "a `key` of 1 to 512"),
        (set_timer(&db, "k", "1893456000", json!([])), db.pick("ISO text", "out of range", "ISO text")),
        (set_timer(&db, "k", "2030-01-01T00:00:00Z", json!([])).replace("[]", "["), db.pick("JSON", "json", "JSON")),
    ] {
        let error = db.try_rows(&statement).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(db.count(&db.own("task")).await, 0);
}

async fn due_delayed_events_go_first(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.pause(true).await;
    for (entry, seconds) in [("never", 3600), ("first", 2)] {
        db.run(&db.add_event("probe", "each", write("k", entry), Some(rig::in_seconds(seconds)))).await;
    }
    eventually(true, async || each.status().await["backlog-age-seconds"].as_f64() > Some(0.01)).await;
    db.run(&enqueue(&db, "each", &write("k", "second"))).await;
    each.pause(false).await;
    await_ledger(&db, &["first", "second"]).await;
}

/// What to select from to find the lock of a sleeping host.
fn asleep() -> String {
    format!("{BELL} AND mode = 'ExclusiveLock'")
}

/// Counts the notifications that have been sent since the last call.
async fn heard(db: &Database, listener: &mut PgListener) -> usize {
    db.run("NOTIFY marker").await;
    let mut count = 0;
    while listener.recv().await.unwrap().channel() == "tickhost" {
        count += 1;
    }
    count
}

async fn only_a_sleeping_host_is_notified(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let mut listener = PgListener::connect(&db.url).await.unwrap();
    listener.listen_all(["tickhost", "marker"]).await.unwrap();
    eventually(1, async || db.count(&asleep()).await).await;
    db.run(&enqueue(&db, "loose", &write("", "x"))).await;
    assert_eq!(heard(&db, &mut listener).await, 1);

    // While one enqueuing transaction is open, the host stays awake and no other has to notify.
    let open = loop {
        let open = db.begin(&enqueue(&db, "loose", &write("", "x"))).await;
        if db.count(&format!("{BELL} AND mode = 'ShareLock'")).await > 0 {
            break open;
        }
        open.commit().await.unwrap();
    };
    heard(&db, &mut listener).await;
    for _ in 0..100 {
        db.run(&enqueue(&db, "each", &write("k", "quiet"))).await;
    }
    open.commit().await.unwrap();
    assert_eq!(heard(&db, &mut listener).await, 0);
    host.trigger("probe", "each").await_idle().await;
    assert_eq!(db.count("ledger WHERE entry = 'quiet'").await, 100);
    eventually(1, async || db.count(&asleep()).await).await;
}

async fn a_dropped_listener_comes_back(db: Database) {
    let _host = rig::probe(&db, &[]).await;
    for round in 1..=2 {
        let terminate = format!("SELECT pg_terminate_backend(pid, 10000) FROM {}", asleep());
        eventually(["t"], async || db.rows(&terminate).await).await;
        eventually(1, async || db.count(&asleep()).await).await;
        // Only a host that has received the notification lets go of the lock.
        let is_woken =
            db.run("SET LOCAL lock_timeout = '30s'; SELECT pg_advisory_xact_lock_shared(x'7469636b62656c6c'::bigint)");
        let wake = async {
            eventually(1, async || db.count(&db.connections("wait_event = 'advisory'")).await).await;
            db.run(&enqueue(&db, "each", &write("k", "heard"))).await;
        };
        tokio::join!(is_woken, wake);
        eventually(round, async || db.count("ledger").await).await;
    }
}

async fn a_timer_in_an_open_transaction_holds_up_no_other(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let timer = host.trigger("probe", "timer");
    timer.patch(json!({"paused": true, "concurrency": 1})).await;
    for (key, at) in [("moving", "2020-01-01T00:00:00Z"), ("other", "2021-01-01T00:00:00Z")] {
        db.run(&set_timer(&db, key, at, json!([{ "write": key }]))).await;
    }
    let application = db.begin(&set_timer(&db, "moving", "2020-01-01T00:00:00Z", json!([{"write": "moved"}]))).await;
    timer.pause(false).await;
    await_ledger(&db, &["other"]).await;
    application.commit().await.unwrap();
    await_ledger(&db, &["other", "moved"]).await;
}

async fn the_bell_rings(db: Database) {
    let host = rig::probe(&db, &[]).await;
    host.trigger("probe", "each").enqueue(write("k", "by http")).await;
    db.run(&enqueue(&db, "each", &write("k", "by sql"))).await;
    await_ledger(&db, &["by http", "by sql"]).await;
    assert_eq!(db.rows("SELECT rings FROM tickhost_bell").await, ["1"]);
}

async fn sql_and_http_take_the_same_events(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.pause(true).await;
    for (payload, key) in [
        (r#"{"key": "a", "note": "\u0000"}"#, Some("a")),
        (r#"{"key": "b", "note": "\ud83d"}"#, Some("b")),
        (r#"{"\ude00": ["\uDE00\uD83D"], "key": "c"}"#, Some("c")),
        (r#"{"key": "\ud83d\ude00", "note": "\u0000"}"#, Some("😀")),
        (r#"{"key": "\\u0000"}"#, Some(r"\u0000")),
        (r#"{"key": 1.50}"#, Some("1.50")),
        (r#"{"key": 123456789012345678901234}"#, Some("123456789012345678901234")),
        (r#"{"key": "first", "key": [], "key": 2.50}"#, Some("2.50")),
        (r#"{"key": "first", "key": null}"#, None),
        (r#"{"key": "a\u0000"}"#, None),
        (r#"{"key": "\ud83d"}"#, None),
        (r#"{"key": ""}"#, None),
        (r#"{"key": null}"#, None),
        (r#"{key: "d"}"#, None),
    ] {
        let by_http = each.send(Method::POST, "/events", payload).await.status == 202;
        let statement = enqueue(&db, "each", &json!({})).replace("{}", payload);
        let by_sql = db.try_rows(&statement).await.is_ok();
        assert_eq!([by_http, by_sql], [key.is_some(); 2], "{payload}");
        let stored = db.rows(&format!("SELECT t.key, payload FROM {0} t; DELETE FROM {0}", db.own("task"))).await;
        assert_eq!(stored, key.map_or(Vec::new(), |key| vec![format!("{key}|{payload}"); 2]));
    }
}

/// The replica role skips the database triggers that store events and timers.
async fn the_replica_role_gets_an_error(db: Database) {
    let _host = rig::probe(&db, &[]).await;
    let timer = set_timer(&db, "k", "2099-01-01T00:00:00Z", json!([]));
    db.run(&timer).await;
    for statement in [enqueue(&db, "each", &write("k", "x")), timer, cancel_timer(&db, "k")] {
        let tried = db.try_transaction(&format!("SET LOCAL session_replication_role = replica; {statement}")).await;
        assert_contains(&tried.unwrap_err().to_string().into(), "session_replication_role");
    }
}

async fn bytes_are_taken_as_text(db: Database) {
    let _host = rig::probe(&db, &[]).await;
    let blob = |text: &str| format!("CAST('{text}' AS BLOB)");
    let [event, timer] = ["event", "timer"].map(|entry| blob(&write("k", entry).to_string()));
    let plugin = blob("probe");
    db.run(&format!("INSERT INTO tickhost_event (plugin, trigger, payload) VALUES ({plugin}, 'each', {event})")).await;
    let set = |key: &str| {
        let at = blob("2020-01-01T00:00:00Z");
        format!(
            "INSERT INTO tickhost_timer (plugin, trigger, key, at, payload) \
             VALUES ('probe', 'timer', {key}, {at}, {timer})"
        )
    };
    db.run(&set("'k'")).await;
    rig::await_entries(&db, &["event", "timer"]).await;
    assert_contains(&db.try_rows(&set(&blob("k"))).await.unwrap_err().to_string().into(), "must not be blobs");
}

async fn each_spelling_of_a_time_is_read_rightly(db: Database) {
    let host = rig::probe(&db, &[]).await;
    for (at, due) in [
        ("2090-01-01 09:00 +09:00", "2090-01-01T00:00:00Z"),
        ("2090-01-01T09:00+09:00", "2090-01-01T00:00:00Z"),
        ("2090-01-01  09:00:00.999999 +09:00", "2090-01-01T00:00:00.999999Z"),
        ("2090-01-01", "2090-01-01T00:00:00Z"),
    ] {
        // A driver may have written a time without an offset in any zone.
        if db.is_mysql() && !at.contains('+') {
            let refusal = db.try_rows(&set_timer(&db, "k", at, json!([]))).await.unwrap_err();
            assert_contains(&refusal.to_string().into(), "with an offset");
            continue;
        }
        db.run(&set_timer(&db, "k", at, json!([]))).await;
        assert_eq!(host.trigger("probe", "timer").tasks("pending").await[0]["due-at"], due, "{at}");
    }
    db.try_rows(&set_timer(&db, "k", "2090-02-30T09:00:00Z", json!([]))).await.unwrap_err();
}

async fn a_task_that_cannot_be_read_dies_alone(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let batch = host.trigger("probe", "batch");
    batch.pause(true).await;
    batch.enqueue(json!([write("a", "a"), write("b", "b"), write("c", "c"), write("d", "d")])).await;
    let corrupt = "UPDATE tickhost_task SET payload = CASE key WHEN 'b' THEN x'ff' ELSE CAST(payload AS BLOB) END \
                   WHERE key IN ('b', 'c')";
    db.run(corrupt).await;
    batch.pause(false).await;
    rig::await_entries(&db, &["a", "c", "d"]).await;
    let dead = batch.await_tasks("dead", 1).await.remove(0);
    assert_contains(&dead["error"], "not UTF-8");
    batch.send(Method::DELETE, &format!("/tasks/{}", dead["id"]), "").await.expect(204);
}
