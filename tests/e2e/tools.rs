//! The application's own tools: schema dumps, publications, restored copies and foreign keys.

use serde_json::json;
use tokio::process::Command;

use crate::{
    doctor::{examine, finding},
    mirror::{self, table},
    rig::{self, await_ledger, enqueue, write},
    support::{Database, Host, host::assert_contains, postgres},
};

crate::tests! {
    All:
        a_database_from_a_schema_dump_starts,
        a_part_of_the_data_is_refused,
        a_paused_host_runs_nothing,
        an_upload_lists_its_cascades;
    Postgres:
        a_publication_of_all_tables_is_refused;
    Sqlite:
        views_can_be_read_by_line_and_come_back;
    MySql:
        procedures_come_back;
}

/// Replaces the host's tables with what a dump of the schema alone makes.
async fn reload_schema(db: &Database) {
    if db.is_postgres() {
        let mut dump = Command::new(postgres::binaries().unwrap().join("pg_dump"));
        let dump = dump.args([&db.url, "--schema=tickhost", "--schema-only"]).output().await.unwrap();
        let text = String::from_utf8(dump.stdout).unwrap();
        let statements = text.lines().filter(|line| !line.starts_with('\\') && !line.contains("'search_path'"));
        return db.run(&format!("DROP SCHEMA tickhost CASCADE; {}", statements.collect::<Vec<_>>().join("\n"))).await;
    }
    let (listing, setting) = match db.is_mysql() {
        true => ("SHOW TABLES LIKE 'tickhost%'", ""),
        false => (
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name GLOB 'tickhost_*'",
            "PRAGMA foreign_keys = off;",
        ),
    };
    let empty = db.rows(listing).await.iter().map(|table| format!("DELETE FROM {table};")).collect::<Vec<_>>().concat();
    db.run(&format!("{setting} {empty}")).await;
}

async fn a_database_from_a_schema_dump_starts(db: Database) {
    Host::start(&db, &[]).await.kill().await;
    reload_schema(&db).await;
    Host::start(&db, &[]).await.kill().await;

    // Rails' `schema.rb` has no views or procedures.
    reload_schema(&db).await;
    db.run(db.pick(
        "DROP VIEW tickhost_event; DROP VIEW tickhost_timer",
        "DROP VIEW tickhost.event, tickhost.timer",
        "DROP PROCEDURE tickhost_add_event; DROP PROCEDURE tickhost_find",
    ))
    .await;
    assert_contains(&finding(&examine(&db.url, &[]).await, "plugins")["message"], "tables are empty");
    let _host = rig::probe(&db, &[]).await;
    db.run(&enqueue(&db, "each", &write("k", "ran"))).await;
    await_ledger(&db, &["ran"]).await;
}

async fn a_part_of_the_data_is_refused(db: Database) {
    rig::probe(&db, &[]).await.kill().await;
    db.run(&format!("DELETE FROM {}", db.own("migration"))).await;
    assert_contains(&Host::refusal(&mut Host::command(&db.url, &[])).await, "only a part of Tickhost's data");
    assert_eq!(finding(&examine(&db.url, &[]).await, "plugins")["level"], "fail");
    assert_eq!(db.count(&db.own("plugin")).await, 1);
}

async fn a_publication_of_all_tables_is_refused(db: Database) {
    db.run("CREATE PUBLICATION everything FOR ALL TABLES").await;
    assert_contains(&Host::refusal(&mut Host::command(&db.url, &[])).await, "the publication everything");
    assert_eq!(finding(&examine(&db.url, &[]).await, "publications")["level"], "fail");
    assert_eq!(db.count("pg_tables WHERE schemaname = 'tickhost'").await, 0);

    Host::start(&db, &["--accept-publication"]).await.kill().await;
    // A publication that is made later is the admin's own choice.
    Host::start(&db, &[]).await.get("/v1/teams").await;
}

async fn a_paused_host_runs_nothing(db: Database) {
    let (host, peer) = rig::web(&db).await;
    host.trigger("probe", "out").pause(true).await;
    rig::run_script(&host.trigger("probe", "loose"), json!([{"web": {"post": {"body": "for production"}}}])).await;
    host.kill().await;

    let copy = Host::start(&db, &["--paused"]).await;
    copy.trigger("probe", "out").pause(false).await;
    copy.trigger("probe", "each").enqueue(write("k", "ran")).await;
    copy.send(reqwest::Method::GET, "/readyz", "").await.expect(200);
    // A shutdown waits for every run that has started.
    copy.signal("TERM").await;
    copy.exits_cleanly().await;
    assert!(peer.seen().is_empty() && rig::ledger(&db).await.is_empty());

    let _host = Host::start(&db, &[]).await;
    await_ledger(&db, &["ran"]).await;
    assert_eq!(peer.await_seen(1).await[0].body, "for production");
}

async fn an_upload_lists_its_cascades(db: Database) {
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY);
         CREATE TABLE child (id bigint PRIMARY KEY, t bigint, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE);
         CREATE TABLE grandchild (child bigint, FOREIGN KEY (child) REFERENCES child (id) ON DELETE SET NULL);
         CREATE TABLE guarded (t bigint, FOREIGN KEY (t) REFERENCES t (id))",
    )
    .await;
    let host = Host::start(&db, &[]).await;
    let plugin = mirror::upload(&host, json!({"tables": [table("t", &["id"], &["id"])]})).await.expect(201);
    assert_eq!(
        plugin["cascades"].to_string().replace("public.", ""),
        concat!(
            r#"["a delete from `t` also deletes rows of `child`","#,
            r#""a delete from `child` also changes rows of `grandchild`"]"#
        )
    );
}

/// drizzle-kit reads a view only if it is one line, and other tools drop the views that they do not know.
async fn views_can_be_read_by_line_and_come_back(db: Database) {
    rig::probe(&db, &[]).await.kill().await;
    assert_eq!(db.count("sqlite_schema WHERE type = 'view' AND instr(sql, char(10))").await, 0);
    db.run("DROP VIEW tickhost_request").await;
    let _host = Host::start(&db, &[]).await;
    // The connection that dropped the view notices the new one only at a read.
    db.run(&format!("SELECT count(*) FROM ledger; {}", enqueue(&db, "each", &write("k", "ran")))).await;
    await_ledger(&db, &["ran"]).await;
}

/// `mysqldump` leaves procedures out unless it is given `--routines`.
async fn procedures_come_back(db: Database) {
    rig::probe(&db, &[]).await.kill().await;
    db.run("DROP PROCEDURE tickhost_add_event; DROP PROCEDURE tickhost_find").await;
    let _host = Host::start(&db, &[]).await;
    db.run(&enqueue(&db, "each", &write("k", "ran"))).await;
    await_ledger(&db, &["ran"]).await;
}
