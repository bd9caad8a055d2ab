//! What a release has stored opens in every later one. `tests/formats` has a database of each format.

use std::fmt::Write;

use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{self, Simulation, at, event, write},
    support::{Database, Host, eventually, guests, host::assert_contains, postgres},
};

crate::tests! {
    Both: the_first_format_opens_whole, a_newer_format_is_refused;
}

/// Set to write today's format as the first. That is for before the first release only.
const WRITE_VARIABLE: &str = "TICKHOST_TEST_WRITE_FORMAT";

async fn the_first_format_opens_whole(db: Database) {
    let file = guests::root().join(format!("tests/formats/1.{}.sql", db.pick("sqlite", "postgres")));
    rig::probe_tables(&db).await;
    if std::env::var_os(WRITE_VARIABLE).is_some() {
        return std::fs::write(file, store_and_dump(&db).await).unwrap();
    }
    let dump =
        db.pick("", "SET LOCAL check_function_bodies = off;").to_owned() + &std::fs::read_to_string(file).unwrap();
    db.try_transaction(&dump).await.unwrap();
    // No built component is kept in the repository.
    let probe = hex::encode(guests::probe_variant("web"));
    let (digest, bytes) = (
        hex::encode(ring::digest::digest(&ring::digest::SHA256, probe.as_bytes())),
        db.pick(format!("x'{probe}'"), format!("'\\x{probe}'")),
    );
    db.run(&format!("UPDATE {} SET digest = '{digest}', component = {bytes}", db.own("version"))).await;

    let host = Simulation::start(&db, at("00:20:00"), &[]).await;
    let [each, loose, batch] = ["each", "loose", "batch"].map(|name| host.trigger("probe", name));
    assert_eq!(host.get("/v1/tokens").await[1]["name"], "default-viewer");
    assert_eq!(host.get("/v1/audit?action=trigger.add").await[0]["subject"], "default/probe/daily");
    assert_eq!(each.outcomes().await, ["succeeded"]);
    assert_contains(&loose.tasks("dead").await[0]["error"], "go is shut");
    assert_eq!(batch.status().await["overrides"], json!({"paused": true}));

    rig::open_gate(&db, "go").await;
    loose.send(Method::POST, "/retries", "").await.expect(200);
    batch.pause(false).await;
    each.enqueue(event("k", json!([{"write-once": {"key": "claimed"}}, {"count": "n"}, {"web": "greet"}]))).await;
    host.go_to("00:45:00");
    rig::await_entries(
        &db,
        &["2", "bonjour", "cron 2030-01-01T00:40:00Z for 2030-01-01", "first", "retried", "second", "timer"],
    )
    .await;
    let record = rig::run_script(&each, json!([{"web": {"blab": "fail"}}])).await;
    assert_contains(&record["log"], "[secret token]");
}

async fn store_and_dump(db: &Database) -> String {
    let host = Simulation::start(db, at("00:00:00"), &[]).await;
    host.upload(guests::probe_variant("web")).await.expect(201);
    host.member("viewer").await;
    host.configure("probe", json!({"greeting": "bonjour", "token": rig::SECRET})).await;
    let daily = json!({"name": "daily", "handler": "cron", "overrides": {"cron": "40 0 * * *"}});
    host.send(Method::POST, "/v1/teams/default/plugins/probe/triggers", daily.to_string()).await.expect(201);
    let [each, loose, batch, timer] = ["each", "loose", "batch", "timer"].map(|name| host.trigger("probe", name));
    rig::run_script(&each, json!([{"write-once": {"key": "claimed"}}, {"count": "n"}])).await;
    loose.patch(json!({"attempts": 1})).await;
    rig::run_script(&loose, json!([{"need": "go"}, {"write": "retried"}])).await;
    batch.pause(true).await;
    batch.enqueue(json!([write("k", "first"), write("k", "second")])).await;
    timer.set_timer("t", at("00:30:00"), json!({"steps": [{"write": "timer"}]})).await;
    eventually(2, async || db.count("ledger").await).await;
    host.stop().await;
    db.run(&format!("UPDATE {} SET component = substr(component, 1, 0)", db.own("version"))).await;

    let output = match db.url.strip_prefix("sqlite://") {
        Some(file) => std::process::Command::new("sqlite3").args([file, ".dump tickhost% sqlite_sequence"]).output(),
        None => std::process::Command::new(postgres::on_path("pg_dump").unwrap())
            .args([&db.url, "--schema=tickhost", "--inserts", "--no-owner"])
            .output(),
    };
    let noise = ["--", "\\", "SET ", "SELECT pg_catalog.set_config", "PRAGMA", "BEGIN TRANSACTION", "COMMIT"];
    let mut dump = String::from("-- Written by tests/e2e/formats.rs.\n");
    for line in String::from_utf8(output.unwrap().stdout).unwrap().lines() {
        if !line.is_empty() && !noise.iter().any(|start| line.starts_with(start)) {
            writeln!(dump, "{line}").unwrap();
        }
    }
    dump
}

async fn a_newer_format_is_refused(db: Database) {
    Host::start(&db, &[]).await.kill().await;
    let migrations = db.own("migration");
    let columns = "description, success, checksum, execution_time";
    db.run(&format!(
        "INSERT INTO {migrations} (version, {columns}) SELECT 9999, {columns} FROM {migrations} WHERE version = 1"
    ))
    .await;
    let refused = Host::command(&db.url, &[]).output().await.unwrap();
    assert!(!refused.status.success());
    assert_contains(
        &String::from_utf8(refused.stderr).unwrap().into(),
        "format 9999, which is newer than this release",
    );
}
