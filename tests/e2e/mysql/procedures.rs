//! The application calls the host's procedures at REPEATABLE READ, where InnoDB locks gaps.

use futures_util::future::join_all;
use serde_json::json;

use crate::{
    rig::{self, await_entries, await_ledger, enqueue, set_timer, write},
    support::{Database, Host, eventually},
};

crate::tests! {
    MySql:
        an_open_transaction_holds_up_only_its_own_keys,
        callers_do_not_deadlock,
        a_call_is_whole_outside_a_transaction,
        an_sql_trigger_may_call,
        keys_of_ended_timers_are_deleted;
}

const LATER: &str = "2099-01-01T00:00:00Z";

fn cancel(key: impl std::fmt::Display) -> String {
    format!("CALL tickhost_cancel_timer(NULL, 'probe', 'timer', '{key}');")
}

async fn an_open_transaction_holds_up_only_its_own_keys(db: Database) {
    let (host, _) = rig::web(&db).await;
    let timer = host.trigger("probe", "timer");
    let numbered = |id: u8| enqueue(&db, "unique", &json!({"key": "k", "id": id}));
    db.run(&[numbered(2), set_timer(&db, "moved", LATER, json!([]))].concat()).await;
    db.run(&set_timer(&db, "ended", "2020-01-01T00:00:00Z", json!([{"write": "ended"}]))).await;
    await_entries(&db, &["ended", "k 000002"]).await;

    let calls =
        [cancel("ended"), cancel("unknown"), set_timer(&db, "moved", LATER, json!([])), numbered(2), numbered(4)];
    let _open = db.begin(&calls.concat()).await;
    let mut other = db.begin("SET innodb_lock_wait_timeout = 1").await;
    for key in ["a", "f", "n", "v"] {
        other.try_run(&set_timer(&db, key, LATER, json!([]))).await.unwrap();
        timer.set_timer(format!("{key}{key}"), rig::in_seconds(3600), json!({})).await;
    }
    other.try_run(&[numbered(1), numbered(3), numbered(5)].concat()).await.unwrap();
    other.commit().await.unwrap();
    await_entries(&db, &["ended", "k 000001", "k 000002", "k 000003", "k 000005"]).await;
}

/// Each caller moves and cancels timers of its own, which lie between the others', and all repeat the same events.
async fn callers_do_not_deadlock(db: Database) {
    let (host, _) = rig::web(&db).await;
    let call = async |caller: u32| {
        for round in 0..25 {
            let event = enqueue(&db, "unique", &json!({"key": "k", "id": round}));
            let [first, second] = ["a", "b"].map(|name| format!("{name}{caller}"));
            let [moved, set] = [&first, &second].map(|key| set_timer(&db, key, LATER, json!([])));
            db.try_transaction(&[moved, cancel(&second), set, event].concat()).await.unwrap();
        }
    };
    join_all((0..6).map(call)).await;
    eventually(25, async || db.count("ledger").await).await;
    assert_eq!(host.trigger("probe", "timer").tasks("pending").await.len(), 12);
}

async fn a_call_is_whole_outside_a_transaction(db: Database) {
    let (_host, _) = rig::web(&db).await;
    let event = enqueue(&db, "unique", &json!({"key": "k", "id": 1}));
    db.run("ALTER TABLE tickhost_wake_up ADD required bigint NOT NULL").await;
    db.try_rows(&event).await.unwrap_err();
    let mut careless = db.begin("INSERT INTO gate VALUES ('kept')").await;
    careless.try_run(&event).await.unwrap_err();
    careless.commit().await.unwrap();
    let counts = [db.count("gate").await, db.count("tickhost_task").await, db.count("tickhost_idempotency").await];
    assert_eq!(counts, [1, 0, 0]);

    db.run("ALTER TABLE tickhost_wake_up DROP required").await;
    let own_id = db
        .rows(&format!("INSERT INTO ledger (id, entry) VALUES (76, 'a'), (NULL, 'b'); {event} SELECT last_insert_id()"))
        .await;
    assert_eq!(own_id, ["77"]);
    await_ledger(&db, &["a", "b", "k 000001"]).await;
}

async fn an_sql_trigger_may_call(db: Database) {
    let _host = rig::probe(&db, &[]).await;
    db.after("INSERT ON gate", enqueue(&db, "each", &write("k", "ran")).trim_end_matches(';')).await;
    db.run("BEGIN; INSERT INTO gate VALUES ('undone'); ROLLBACK; INSERT INTO gate VALUES ('a'), ('b')").await;
    await_ledger(&db, &["ran", "ran"]).await;
}

async fn keys_of_ended_timers_are_deleted(db: Database) {
    let host = rig::probe(&db, &[]).await;
    for key in ["kept", "cancelled"] {
        db.run(&set_timer(&db, key, LATER, json!([]))).await;
    }
    db.run(&format!("{} UPDATE tickhost_timer_key SET check_at = 0", cancel("cancelled"))).await;
    host.kill().await;
    let _host = Host::start(&db, &[]).await;
    eventually(["kept|1"], async || db.rows("SELECT `key`, check_at > 0 FROM tickhost_timer_key").await).await;
}
