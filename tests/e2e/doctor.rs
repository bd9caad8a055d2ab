//! `tickhost doctor`.

use serde_json::{Value, json};
use tokio::process::Command;

use crate::{
    grants::Role,
    mirror::{self, table},
    rig,
    support::{
        Database, Host, eventually,
        host::{BINARY, assert_contains},
    },
};

crate::tests! {
    All: it_changes_nothing, it_names_the_missing_index, a_bad_connection_fails;
    Postgres: it_finds_zoneless_columns_and_old_transactions, it_checks_all_of_a_plugin_that_waits;
    Sqlite: it_finds_values_that_are_no_time;
}

/// Runs `tickhost doctor` and returns its findings. The exit status must agree with them.
pub async fn examine(url: &str, flags: &[&str]) -> Vec<Value> {
    let ended = Command::new(BINARY).args(["doctor", "--json", "--database", url]).args(flags).output().await.unwrap();
    let findings = serde_json::from_slice::<Value>(&ended.stdout).unwrap()["findings"].as_array().unwrap().clone();
    assert_eq!(ended.status.success(), findings.iter().all(|finding| finding["level"] != "fail"));
    findings
}

/// A check's last finding.
pub fn finding(findings: &[Value], check: &str) -> Value {
    findings
        .iter()
        .rfind(|finding| finding["check"] == check)
        .unwrap_or_else(|| panic!("no {check} in {findings:?}"))
        .clone()
}

async fn it_changes_nothing(db: Database) {
    let findings = examine(&db.url, &[]).await;
    assert_contains(&finding(&findings, "plugins")["message"], "no host has started");
    assert_contains(&finding(&findings, "zone rules")["message"], "release 20");
    assert_eq!(finding(&findings, "clock")["level"], "ok");
    assert!(db.try_rows(&format!("SELECT * FROM {}", db.own("team"))).await.is_err());
}

async fn it_names_the_missing_index(db: Database) {
    let _running = rig::probe(&db, &[]).await;
    db.run(&db.drop_index("reminder_by_due", "reminder")).await;
    let missing = finding(&examine(&db.url, &[]).await, "indexes");
    db.run(missing["message"].as_str().unwrap().split_once(": ").unwrap().1).await;
    assert_eq!([&missing["level"], &finding(&examine(&db.url, &[]).await, "indexes")["level"]], ["warn", "ok"]);

    db.run("DROP TABLE gate").await;
    assert_contains(&finding(&examine(&db.url, &[]).await, "plugins")["message"], "no table `gate`");
}

async fn a_bad_connection_fails(db: Database) {
    assert_eq!(finding(&examine(&format!("{}_missing", db.url), &[]).await, "connection")["level"], "fail");
}

async fn it_finds_zoneless_columns_and_old_transactions(db: Database) {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, at timestamp)").await;
    let host = Host::start(&db, &[]).await;
    mirror::upload(&host, json!({"tables": [table("t", &["id"], &["id", "at"])]})).await.expect(202);
    assert_eq!(finding(&examine(&db.url, &[]).await, "time columns")["level"], "fail");
    let findings = examine(&db.url, &["--column-zone", "Asia/Seoul"]).await;
    assert_contains(
        &finding(&findings, "time columns")["message"],
        "in `t.at`, times without an offset are read in Asia/Seoul",
    );
    assert_eq!(finding(&findings, "vacuum")["level"], "ok");

    let _forgotten = db.begin("INSERT INTO t VALUES (1)").await;
    eventually("warn", async || {
        finding(&examine(&db.url, &["--old-transaction", "1s"]).await, "vacuum")["level"].clone()
    })
    .await;
}

async fn it_finds_values_that_are_no_time(db: Database) {
    let _running = rig::probe(&db, &[]).await;
    db.run("INSERT INTO reminder (id, due_at) VALUES (42, 'tomorrow')").await;
    assert_contains(
        &finding(&examine(&db.url, &[]).await, "time columns")["message"],
        "the row with key 42 is never due",
    );
}

async fn it_checks_all_of_a_plugin_that_waits(db: Database) {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, at timestamp)").await;
    let role = Role::create(&db).await;
    db.run(&format!("GRANT ALL ON t TO {}", role.name)).await;
    let host = Host::spawn(&mut Host::command(&role.url, &[])).await;
    let triggers = [mirror::deadline("t", "at", json!({}), None)];
    let manifest = json!({"tables": [table("t", &["id"], &["id", "at"])], "triggers": triggers});
    mirror::upload(&host, manifest).await.expect(202);
    db.run(&format!("REVOKE DELETE ON t FROM {}", role.name)).await;

    let findings = examine(&role.url, &[]).await;
    assert_contains(&finding(&findings, "time columns")["message"], "without a time zone");
    assert_contains(&finding(&findings, "plugins")["message"], "GRANT DELETE");
    assert_contains(&finding(&findings, "indexes")["message"], "CREATE INDEX");
    role.remove(&db, host).await;
}
