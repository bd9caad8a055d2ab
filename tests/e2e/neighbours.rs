//! One key, request or transaction holds up no other.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, await_entries, enqueue, write},
    support::{Database, eventually},
};

crate::tests! {
    Both: a_long_key_is_released_a_step_at_a_time, a_refused_request_fails_alone;
    Postgres: an_open_enqueue_holds_up_no_delayed_event;
}

async fn an_open_enqueue_holds_up_no_delayed_event(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.pause(true).await;
    let soon = db.time(rig::in_seconds(1));
    for key in ["a", "b", "c"] {
        let payload = write(key, &format!("{key} 1"));
        db.run(&format!(
            "INSERT INTO tickhost.event (plugin, trigger, at, payload) VALUES ('probe', 'each', {soon}, '{payload}')"
        ))
        .await;
    }
    db.run(&format!("SELECT pg_sleep_until({soon})")).await;
    let mut application = db.begin(&enqueue(&db, "each", &write("b", "b 2"))).await;

    each.pause(false).await;
    each.enqueue(write("c", "c 2")).await;
    await_entries(&db, &["a 1", "b 1", "c 1", "c 2"]).await;
    let second = sqlx::raw_sql(sqlx::AssertSqlSafe(enqueue(&db, "each", &write("a", "a 2"))));
    second.execute(&mut *application).await.unwrap();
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
    // Claims would do this too, a page each time that they came by.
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
    db.run(db.pick(
        "CREATE TRIGGER picky BEFORE INSERT ON tickhost_task WHEN NEW.payload LIKE '%bad%' BEGIN SELECT RAISE(ABORT, 'no'); END",
        "ALTER TABLE tickhost.task ADD CHECK (payload NOT LIKE '%bad%')",
    ))
    .await;
    let entries = (0..100).map(|n| if n % 25 == 24 { "bad" } else { "good" });
    let sent = entries.clone().map(|entry| loose.send(Method::POST, "/events", write("", entry).to_string()));
    for (entry, reply) in entries.zip(join_all(sent).await) {
        assert_eq!(reply.status == 202, entry == "good", "{}", reply.text);
    }
    assert_eq!(loose.status().await["backlog"], 96);
}
