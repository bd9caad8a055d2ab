//! The application changes its tables while the host runs.

use serde_json::json;

use crate::{
    mirror::{Mirror, int, series, table, update_if},
    rig::{self, await_ledger, in_seconds, write},
    support::{Database, Host, eventually, host::assert_contains},
};

crate::tests! {
    All:
        an_added_column_just_works,
        a_missing_or_retyped_column_makes_its_tasks_wait,
        the_applications_own_migrations_are_left_alone,
        a_dropped_table_stops_only_what_needs_it,
        a_key_that_is_no_longer_unique_is_noticed;
    Servers:
        a_widened_column_just_works,
        a_new_required_column_makes_only_inserts_wait,
        hosts_may_start_at_once;
    Postgres:
        a_column_that_loses_its_zone_is_not_misread;
}

async fn await_problem(host: &Host, plugin: &str, cause: &str) {
    eventually(true, async || host.plugin(plugin).await["problem"].is_string()).await;
    assert_contains(&host.plugin(plugin).await["problem"], cause);
}

async fn an_added_column_just_works(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1, "batch": 5})).await;
    each.enqueue((0..300).map(|n| write("k", &n.to_string())).collect()).await;
    for column in ["a", "b", "c"] {
        db.run(&format!("ALTER TABLE ledger ADD {column} text")).await;
    }
    each.await_idle().await;
    assert_eq!(rig::ledger(&db).await, (0..300).map(|n| n.to_string()).collect::<Vec<_>>());
}

async fn a_missing_or_retyped_column_makes_its_tasks_wait(db: Database) {
    let host = rig::probe(&db, &[]).await;
    if db.is_mysql() {
        // A column that a check uses cannot be renamed.
        db.run(&format!("DROP TABLE ledger; CREATE TABLE ledger (id {}, entry text)", db.serial_key())).await;
    }
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1})).await;
    // With the deadline paused, no poll reads the tables, so it is the run that finds the change.
    host.trigger("probe", "remind").pause(true).await;
    each.enqueue(write("k", "first")).await;
    await_ledger(&db, &["first"]).await;

    db.run("ALTER TABLE ledger RENAME COLUMN entry TO kept").await;
    each.enqueue(write("k", "second")).await;
    // Runs before the first success may have met MySQL's new table, and later ones only wait.
    let after_success = async || each.outcomes().await.into_iter().skip_while(|outcome| outcome != "succeeded").nth(1);
    eventually(Some("repeated".to_owned()), after_success).await;
    await_problem(&host, "probe", "table `ledger` has no column `entry`").await;
    // The read makes a SQLite connection notice what another has changed.
    db.run("SELECT count(*) FROM ledger; ALTER TABLE ledger ADD entry bigint").await;
    await_problem(&host, "probe", "takes `ledger.entry` for text values").await;

    db.run(
        "SELECT count(*) FROM ledger; ALTER TABLE ledger DROP entry; ALTER TABLE ledger RENAME COLUMN kept TO entry",
    )
    .await;
    await_ledger(&db, &["first", "second"]).await;
    assert_eq!(host.plugin("probe").await["problem"], json!(null));
}

async fn a_column_that_loses_its_zone_is_not_misread(db: Database) {
    let host = rig::shipped(&db, "hold-expiry").await;
    host.trigger("hold-expiry", "sweep").patch(json!({"every": "100ms"})).await;
    db.run(&format!(
        "INSERT INTO seat VALUES (1, 'HELD'); INSERT INTO hold VALUES (1, 1, 'ACTIVE', {}), (2, 1, 'ACTIVE', {})",
        db.time(in_seconds(-1)),
        db.time(in_seconds(3600))
    ))
    .await;
    let expired = async || db.rows("SELECT id FROM hold WHERE status = 'EXPIRED' ORDER BY id").await;
    eventually(["1"], expired).await;
    eventually(false, async || host.trigger("hold-expiry", "sweep").runs().await.is_empty()).await;

    // Read as UTC, Lima's local time for the second hold is four hours past.
    db.run("ALTER TABLE hold ALTER expires_at TYPE timestamp USING expires_at AT TIME ZONE 'America/Lima'").await;
    db.run("INSERT INTO hold VALUES (3, 1, 'ACTIVE', now() AT TIME ZONE 'America/Lima')").await;
    // Asking after the plugin would make the host look at the table, so this waits for the sweeps to stop.
    let noticed = async || {
        let runs = host.trigger("hold-expiry", "sweep").runs().await;
        runs.last().is_some_and(|run| rig::time(run["ended-at"].as_str().unwrap()) < in_seconds(-1))
    };
    eventually(true, noticed).await;
    await_problem(&host, "hold-expiry", "without a time zone").await;

    host.send(reqwest::Method::PUT, "/v1/time-columns/hold/expires_at", r#"{"format": "America/Lima"}"#)
        .await
        .expect(200);
    eventually(["1", "3"], expired).await;
}

async fn a_widened_column_just_works(db: Database) {
    let host = rig::probe(&db, &[]).await;
    db.run("INSERT INTO account (id) VALUES (1)").await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1})).await;
    for (count, wider) in [(1, "integer"), (2, "bigint"), (3, "numeric(20, 2)")] {
        let change = if db.is_mysql() { "MODIFY balance" } else { "ALTER balance TYPE" };
        db.run(&format!("ALTER TABLE account {change} {wider}")).await;
        each.enqueue(rig::event("k", json!([{"deposit": {"amounts": [[1, 5]], "up_to": 100}}]))).await;
        eventually(count, async || db.count("ledger").await).await;
    }
    assert_eq!(db.rows("SELECT balance FROM account").await, ["15.00"]);
}

async fn a_new_required_column_makes_only_inserts_wait(db: Database) {
    let host = rig::probe(&db, &[]).await;
    host.trigger("probe", "each").patch(json!({"attempts": 1})).await;
    db.run("ALTER TABLE ledger ADD tenant varchar(20) NOT NULL").await;
    host.trigger("probe", "each").enqueue(write("k", "waited")).await;
    await_problem(&host, "probe", "leave out `ledger.tenant`").await;
    assert_eq!(rig::run_script(&host.trigger("probe", "loose"), json!(["read-all"])).await["outcome"], "succeeded");
    db.run("ALTER TABLE ledger ALTER tenant SET DEFAULT 'acme'").await;
    await_ledger(&db, &["waited"]).await;
}

async fn the_applications_own_migrations_are_left_alone(db: Database) {
    db.run(
        "CREATE TABLE _sqlx_migrations (version bigint);
         INSERT INTO _sqlx_migrations VALUES (1), (20270101);
         CREATE TABLE task (name text)",
    )
    .await;
    let listing = db.pick(
        "SELECT name FROM sqlite_schema WHERE name NOT GLOB '*tickhost_*' AND name <> 'sqlite_sequence' ORDER BY 1",
        "SELECT relname FROM pg_class WHERE relnamespace = CAST('public' AS regnamespace) ORDER BY 1",
        "SELECT table_name FROM information_schema.tables
         WHERE table_schema = database() AND table_name NOT LIKE 'tickhost%' ORDER BY table_name = 'task'",
    );
    Host::start(&db, &[]).await.kill().await;
    let _again = Host::start(&db, &[]).await;
    assert_eq!(db.rows(listing).await, ["_sqlx_migrations", "task"]);
    assert_eq!(db.count("_sqlx_migrations").await, 2);
}

async fn hosts_may_start_at_once(db: Database) {
    let hosts = futures_util::future::join_all((0..5).map(|_| Host::start(&db, &[]))).await;
    for host in &hosts {
        assert_eq!(host.get("/v1/teams/default/plugins").await, json!([]));
    }
    assert_eq!((db.count(&db.own("migration")).await, db.count(&db.own("team")).await), (2, 1));
}

async fn a_dropped_table_stops_only_what_needs_it(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let [each, loose, remind] = ["each", "loose", "remind"].map(|name| host.trigger("probe", name));
    each.patch(json!({"attempts": 1})).await;
    db.run("DROP TABLE reminder; ALTER TABLE account RENAME TO elsewhere").await;
    await_problem(&host, "probe", "no table `account`").await;
    each.enqueue(json!([rig::event("a", json!([{"open": [1]}])), write("b", "beside it")])).await;
    loose.enqueue(write("", "elsewhere")).await;
    rig::await_entries(&db, &["beside it", "elsewhere"]).await;
    eventually(["broken"], async || each.troubles().await).await;
    assert_eq!([remind.troubles().await, loose.troubles().await], [vec![json!("broken")], vec![]]);

    db.run("ALTER TABLE elsewhere RENAME TO account").await;
    rig::await_entries(&db, &["[1]", "beside it", "elsewhere"]).await;
}

async fn a_key_that_is_no_longer_unique_is_noticed(db: Database) {
    db.run("CREATE TABLE t (id bigint, n bigint); CREATE UNIQUE INDEX by_id ON t (id); INSERT INTO t VALUES (1, 0)")
        .await;
    let host = Host::start(&db, &[]).await;
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id", "n"])]})).await;
    let add = update_if("t", [series("id", [int(1)])], "n", json!({"Add": {"Value": int(1)}}));
    mirror.ok(add.clone()).await;

    let loosen = format!("{}; CREATE INDEX by_id ON t (id); INSERT INTO t VALUES (1, 0)", db.drop_index("by_id", "t"));
    db.try_transaction(&loosen).await.unwrap();
    let calls = host.trigger("mirror", "calls");
    calls.enqueue(json!({"calls": [add]})).await;
    eventually(["broken"], async || calls.troubles().await).await;
    assert_eq!(db.rows("SELECT n FROM t ORDER BY n").await, ["0", "1"]);
}
