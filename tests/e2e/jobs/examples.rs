//! The examples of `docs/jobs.md`.

use chrono::Utc;
use serde_json::json;

use super::{FLAG, RARELY};
use crate::support::{Database, Host, eventually, host::assert_contains};

crate::tests! {
    All | Orm: old_rows_are_purged_through_a_kill;
    Postgres: a_slow_view_is_refreshed_within_its_own_time_limit;
    All: a_slow_statement_is_stopped_and_rolled_back;
}

async fn old_rows_are_purged_through_a_kill(db: Database) {
    // MySQL takes minutes to load and delete two million, so that size is left to the benchmark.
    let old = if db.is_mysql() || db.orm { 100_000 } else { 2_000_000 };
    db.add_webhooks(old, Utc::now()).await;
    db.settle().await;
    let flags = ["--sql-jobs", "--lease", "2s"];
    let host = Host::start(&db, &flags).await;
    host.add_job("purge", json!({"cron": RARELY, "until-done": true, "sql": db.purge()})).await.run_now().await;

    eventually(0, async || db.count("webhook WHERE id = 5000").await).await;
    host.kill().await;
    let left = db.count("webhook").await - 10;
    assert!(left > 0 && left.is_multiple_of(1000), "{left} rows were left at the kill");

    let host = Host::start(&db, &flags).await;
    let purge = host.trigger("tickhost", "purge");
    let last = purge.await_run("succeeded").await;
    assert_eq!(db.count("webhook").await, 10);
    let rows =
        |run: &serde_json::Value| run["log"].as_str().unwrap().split(' ').nth(1).unwrap().parse::<u64>().unwrap();
    let runs = purge.runs().await;
    assert_eq!(runs.iter().map(rows).sum::<u64>(), old, "the records count each row once: {runs:?}");
    assert_eq!(host.metric(&["rows"]).await, rows(&last));
}

async fn a_slow_view_is_refreshed_within_its_own_time_limit(db: Database) {
    db.run(
        "CREATE TABLE sale (amount integer); INSERT INTO sale VALUES (5), (7);
         CREATE MATERIALIZED VIEW totals AS SELECT (SELECT sum(amount) FROM sale) FROM pg_sleep(30) WITH NO DATA",
    )
    .await;
    let host = Host::start(&db, FLAG).await;
    // The other host would end a transaction that had outlived its limit, and take over a lease that had run out.
    let _other = Host::start(&db, FLAG).await;
    let job = json!({"cron": RARELY, "time-limit": "2m", "sql": "REFRESH MATERIALIZED VIEW totals"});
    let refresh = host.add_job("totals", job).await;
    refresh.run_now().await;
    refresh.await_run("succeeded").await;
    assert_eq!(refresh.outcomes().await, ["succeeded"]);
    assert_eq!(db.rows("SELECT * FROM totals").await, ["12"]);
}

async fn a_slow_statement_is_stopped_and_rolled_back(db: Database) {
    db.run("CREATE TABLE t (n bigint); CREATE TABLE many (n bigint)").await;
    db.fill("many", 1000, "i").await;
    let host = Host::start(&db, &["--sql-jobs", "--transaction-time", "300ms"]).await;
    let sql = "INSERT INTO t SELECT sum(a.n * b.n - c.n * d.n) FROM many a, many b, many c, many d";
    let slow = host.add_job("slow", json!({"cron": RARELY, "sql": sql, "settings": {"attempts": 1}})).await;
    slow.run_now().await;
    assert_contains(&slow.await_run("dead").await["reason"], "longer than 300ms: give its job a `--time-limit`");
    if db.is_shared() {
        let is_running = db.pick("", "state = 'active' AND query LIKE 'INSERT%'", "info LIKE 'INSERT%'");
        eventually(0, async || db.count(&db.connections(is_running)).await).await;
    }
    db.run("INSERT INTO t VALUES (1)").await;
    assert_eq!(db.count("t").await, 1);
}
