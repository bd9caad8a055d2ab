//! A guest that misbehaves harms only its own task.

use serde_json::{Value, json};

use crate::{
    rig::{self, await_ledger, event, write},
    support::{Database, Host, host::assert_contains},
};

crate::tests! {
    All:
        a_guest_that_never_returns_is_stopped,
        a_trap_leaves_no_write,
        memory_is_limited,
        an_open_transaction_is_limited,
        a_swallowed_database_error_cannot_commit,
        every_operation_is_checked,
        repeated_keys_apply_in_order;
}

/// Runs a script until it is dead, checks that it wrote nothing and that the host still works, and returns its error.
async fn death_of(db: &Database, host: &Host, timeout: &str, steps: Value) -> Value {
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1, "timeout": timeout})).await;
    each.enqueue(event("bad", steps)).await;
    let dead = each.await_tasks("dead", 1).await.remove(0);
    each.send(reqwest::Method::DELETE, &format!("/tasks/{}", dead["id"]), "").await.expect(204);

    host.trigger("probe", "loose").enqueue(write("", "alive")).await;
    await_ledger(db, &["alive"]).await;
    db.run("DELETE FROM ledger").await;
    dead["error"].clone()
}

async fn a_guest_that_never_returns_is_stopped(db: Database) {
    let host = rig::probe(&db, &[]).await;
    for step in ["spin", "sleep"] {
        assert_contains(
            &death_of(&db, &host, "200ms", json!([{"write": "x"}, step])).await,
            "longer than its timeout of 200ms",
        );
    }
}

async fn a_trap_leaves_no_write(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let follow_up = json!({"enqueue": {"steps": [{"write": "follow-up"}]}});
    let error =
        death_of(&db, &host, "30s", json!([{"write": "x"}, {"write-once": {"key": "once"}}, follow_up, "trap"])).await;
    assert_contains(&error, "told to trap");
    assert_contains(&error, "script.rs");

    host.trigger("probe", "each").enqueue(event("k", json!([{"write-once": {"key": "once"}}]))).await;
    await_ledger(&db, &["once"]).await;
}

async fn memory_is_limited(db: Database) {
    let host = rig::probe(&db, &["--guest-memory", "16MiB"]).await;
    assert_contains(&death_of(&db, &host, "30s", json!([{"write": "x"}, "hog"])).await, "16 MiB of memory");
}

async fn an_open_transaction_is_limited(db: Database) {
    let host = rig::probe(&db, &[]).await;
    assert_contains(&death_of(&db, &host, "1h", json!([{"write": "x"}, "spin"])).await, "transaction open for longer");
}

async fn a_swallowed_database_error_cannot_commit(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let error = death_of(&db, &host, "30s", json!([{"write": "x"}, {"write-carelessly": "refused"}])).await;
    assert_contains(&error, "constraint");
    assert_eq!(host.trigger("probe", "each").runs().await[0]["log"], "info: Err(Some(Check))\n");
}

async fn every_operation_is_checked(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.run("CREATE TABLE extra (id bigint); INSERT INTO account (id) VALUES (1)").await;
    host.trigger("probe", "each").enqueue(event("k", json!(["trespass"]))).await;
    let no_table = "the manifest does not declare table `extra`";
    let no_secret = "the manifest does not declare read access to `ledger.secret`";
    await_ledger(
        &db,
        &[
            no_table,
            no_table,
            no_secret,
            no_secret,
            no_secret,
            no_secret,
            "the manifest does not declare insert access to `ledger.secret`",
            "the manifest does not declare update access to `ledger.entry`",
            "the manifest does not declare update access to table `gate`",
            "`account.status` has a state machine, so only a transition can change it",
            "the manifest declares no edge from `CLOSED` to `OPEN` for `account.status`",
            "the manifest does not declare delete access to table `ledger`",
            "the manifest does not declare function `split`",
            "the manifest declares no queue trigger `other`",
        ],
    )
    .await;
    assert_eq!(db.rows("SELECT status FROM account").await, ["OPEN"]);
}

async fn repeated_keys_apply_in_order(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.run("INSERT INTO account (id) VALUES (1), (2)").await;
    let deposit = json!({"deposit": {"amounts": [[1, 4], [2, 1], [1, 4], [9, 1], [1, 4], [2, 1]], "up_to": 5}});
    host.trigger("probe", "each").enqueue(event("k", json!([deposit]))).await;
    await_ledger(&db, &["[true, true, true, false, false, true]"]).await;
    assert_eq!(db.rows("SELECT balance FROM account ORDER BY id").await, ["8", "2"]);
}
