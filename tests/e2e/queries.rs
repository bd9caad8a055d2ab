//! Queries in a real plugin: the examples of `docs/queries.md`. The contract suite has what they may and may not say.

use std::cell::Cell;

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{attempt_in, shows},
    rig::{Simulation, at},
    support::{Api, Database, Host, eventually, guests, host::assert_contains, sql_jobs},
};

crate::tests! {
    All | Orm: unpaid_orders_are_cancelled_after_their_shops_time;
    All: wrong_counters_are_repaired_while_the_application_writes, a_dry_run_shows_statements_and_plans;
    Servers: a_locked_row_stalls_no_sweep;
    Sqlite: a_mistake_is_refused_before_any_grant, a_scenario_shows_its_statements;
    Postgres: only_pure_code_of_the_applications_is_called, times_with_and_without_a_zone_mix;
}

async fn with_status(db: &Database, status: &str) -> Vec<String> {
    db.rows(&format!("SELECT id FROM orders WHERE status = '{status}' ORDER BY id")).await
}

async fn unpaid_orders_are_cancelled_after_their_shops_time(db: Database) {
    db.add_shop_tables().await;
    let noon = db.time(at("12:00:00"));
    db.run(&format!(
        "INSERT INTO shop VALUES (1, 15, NULL), (2, 60, NULL), (3, 60, NULL);
         INSERT INTO orders VALUES (1, 1, 'UNPAID', {noon}), (2, 2, 'UNPAID', {noon}), (3, 3, 'UNPAID', {noon}),
                                   (4, 2, 'UNPAID', {noon}), (5, 1, 'PAID', {noon})"
    ))
    .await;
    let host = Simulation::start(&db, at("12:00:00"), &[]).await;
    db.install_shop(&host).await;
    host.go_to("12:15:00");
    eventually(["1"], async || with_status(&db, "CANCELLED").await).await;

    db.run("UPDATE shop SET pay_within_minutes = 20 WHERE id = 3; UPDATE orders SET status = 'PAID' WHERE id = 4")
        .await;
    host.go_to("12:59:59");
    eventually(["1", "3"], async || with_status(&db, "CANCELLED").await).await;
    host.go_to("13:00:00");
    eventually(["1", "2", "3"], async || with_status(&db, "CANCELLED").await).await;

    let runs = host.trigger("shop", "cancel").runs().await;
    let due: Vec<_> = runs.iter().filter(|run| run["outcome"] == "succeeded").map(|run| &run["scheduled-at"]).collect();
    assert_eq!(due, ["2030-01-01T12:15:00Z", "2030-01-01T12:20:00Z", "2030-01-01T13:00:00Z"]);
}

async fn wrong_counters_are_repaired_while_the_application_writes(db: Database) {
    // MySQL takes a minute to load a million, so that size is left to the benchmark.
    let posts = if db.is_mysql() { 100_000 } else { 1_000_000 };
    db.add_shop_tables().await;
    db.add_posts(posts).await;
    db.add_drift(posts).await;
    db.settle().await;
    let host = Host::start(&db, &[]).await;
    db.install_shop(&host).await;

    let is_repaired = Cell::new(false);
    let repair = async {
        let repair = host.trigger("shop", "repair");
        repair.run_now().await;
        let record = repair.await_run("succeeded").await;
        is_repaired.set(true);
        record
    };
    // The votes are for posts that are right, and for those that are being repaired.
    let vote = async {
        for post in (1..=sql_jobs::DRIFTED * 2).map(|n| n * posts / sql_jobs::DRIFTED / 2).cycle() {
            let sql =
                format!("INSERT INTO vote VALUES ({post}, 2); UPDATE post SET score = score + 2 WHERE id = {post}");
            db.try_transaction(&sql).await.unwrap();
            if is_repaired.get() {
                break;
            }
        }
    };
    let (record, ()) = tokio::join!(repair, vote);
    assert_eq!(record["log"], "info: 20 repaired\n");
    assert_eq!(db.rows(sql_jobs::FIND_DRIFTED).await, [""; 0]);
}

async fn a_locked_row_stalls_no_sweep(db: Database) {
    db.add_shop_tables().await;
    db.fill("orders (id, status)", 3, "i, 'PAID'").await;
    let host = Host::start(&db, &[]).await;
    db.install_shop(&host).await;
    let ship = host.trigger("shop", "ship");

    let application = db.begin("UPDATE orders SET shop_id = 1 WHERE id = 2").await;
    ship.run_now().await;
    ship.await_run("succeeded").await;
    assert_eq!(with_status(&db, "SHIPPED").await, ["1", "3"]);
    application.commit().await.unwrap();
    ship.run_now().await;
    eventually(["1", "2", "3"], async || with_status(&db, "SHIPPED").await).await;
}

async fn a_dry_run_shows_statements_and_plans(db: Database) {
    db.add_shop_tables().await;
    db.fill("orders (id, status)", 3, "i + 7000, 'PAID'").await;
    let host = Host::start(&db, &[]).await;
    db.install_shop(&host).await;

    let shown = shows(&host, "trigger dry-run shop ship --explain", "", "plan Paid").await;
    let statements: Vec<_> = shown.lines().filter(|line| line.starts_with("sql ")).collect();
    assert!(statements[0].contains("ms rows=3 SELECT") && statements[0].contains("'PAID'"), "{shown}");
    assert!(statements.iter().any(|line| line.contains("rows=3 UPDATE")), "{shown}");
    assert!(statements.iter().all(|line| !line.contains("7001")), "values are left out: {shown}");
    assert!(shown.split_once("plan Paid").unwrap().1.contains("orders"), "{shown}");
    assert_eq!(with_status(&db, "PAID").await.len(), 3);
}

async fn a_mistake_is_refused_before_any_grant(db: Database) {
    db.add_shop_tables().await;
    let host = Host::start(&db, &[]).await;
    let developer = host.member("developer").await;
    let upload = async |sql: &str| developer.send(Method::POST, "/v1/teams/default/plugins", guests::shop(sql)).await;
    let refusal = "query `Unpaid`: line 2, column 43: the manifest does not declare read access to `shop.secret`";
    let sql = "SELECT o.id, o.created_at AS due_at\nFROM orders o, shop s WHERE s.id = 1 OR s.secret = 'x'";
    upload(sql).await.refused(422, refusal);
    upload("SELECT id, now() AS due_at FROM orders").await.refused(422, "no parameter, lock or present time");

    // Once the columns are granted, other SQL needs no admin.
    upload(&db.unpaid_orders()).await.expect(202);
    db.install_shop(&host).await;
    upload("SELECT id, created_at AS due_at FROM orders WHERE status = 'UNPAID'").await.expect(201);
}

async fn a_scenario_shows_its_statements(db: Database) {
    let folder = tempfile::tempdir().unwrap();
    db.add_shop_tables().await;
    let schema = db.rows("SELECT sql || ';' FROM sqlite_schema WHERE sql IS NOT NULL").await.join("\n");
    let scenario = "schema = ['schema.sql']
        [[step]]
        insert.orders = [{ id = 1, status = 'PAID' }]
        run = ['ship']
        expect.rows.orders = [{ status = 'SHIPPED' }]";
    let files =
        [("shop.wasm", guests::shop(&db.unpaid_orders())), ("schema.sql", schema.into()), ("it.toml", scenario.into())];
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let shown = attempt_in(folder.path(), &Api::new(""), "test shop.wasm --scenarios it.toml --sql").await.unwrap();
    for part in ["2030-01-01T00:00:00Z ship\n  sql ", "ms rows=1 SELECT", "ms rows=1 UPDATE", "ok      it.toml"] {
        assert!(shown.contains(part), "{shown}");
    }
}

async fn only_pure_code_of_the_applications_is_called(db: Database) {
    db.add_shop_tables().await;
    db.run(
        "CREATE FUNCTION lower(integer) RETURNS timestamptz RETURN now();
         CREATE FUNCTION peek(text, integer) RETURNS timestamptz RETURN now();
         CREATE OPERATOR ^ (leftarg = text, rightarg = integer, function = peek);
         CREATE FUNCTION grace(integer) RETURNS interval LANGUAGE sql AS 'SELECT interval ''1 min'' * $1'",
    )
    .await;
    let host = Host::start(&db, &[]).await;
    let upload = async |due_at| host.upload(guests::shop(&format!("SELECT id, {due_at} AS due_at FROM orders"))).await;
    upload("lower(shop_id)").await.refused(422, "pg_catalog.lower(integer) does not exist");
    upload("status ^ shop_id").await.refused(422, "has defined an operator `^` of its own");
    upload("peek(status, shop_id)").await.refused(422, "function `peek` is not allowed");

    let with_grace = "created_at + grace(shop_id)";
    upload(with_grace).await.refused(422, "function `grace` may have effects");
    db.run("ALTER FUNCTION grace IMMUTABLE").await;
    upload(with_grace).await.expect(201);
    db.run("ALTER FUNCTION grace VOLATILE").await;
    assert_contains(&host.plugin("shop").await["problem"], "may have effects");
}

async fn times_with_and_without_a_zone_mix(db: Database) {
    db.add_shop_tables().await;
    db.run(
        "ALTER TABLE orders ALTER created_at TYPE timestamp; ALTER TABLE shop ADD opens_at timestamptz;
         INSERT INTO shop VALUES (1, 0, NULL, '2030-01-01 12:30Z');
         INSERT INTO orders VALUES (1, 1, 'UNPAID', '2030-01-01 21:00'), (2, 1, 'UNPAID', '2030-01-01 22:00')",
    )
    .await;
    let host = Simulation::start(&db, at("14:00:00"), &["--column-zone", "Asia/Seoul"]).await;
    let sql = "SELECT o.id, greatest(created_at, opens_at) AS due_at FROM orders o, shop WHERE status = 'UNPAID'";
    host.upload(guests::shop(sql)).await.expect(201);
    let cancel = host.trigger("shop", "cancel");
    assert_eq!(cancel.await_run("succeeded").await["scheduled-at"], json!(at("12:30:00")));
}
