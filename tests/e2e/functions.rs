//! The `call` import.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    mirror::{self, Mirror, instant, int, text},
    rig::{self, await_ledger, event},
    support::{Database, Host, guests, host::assert_contains},
};

crate::tests! {
    Postgres:
        a_function_needs_a_grant,
        functions_return_every_shape,
        a_function_has_its_own_time_limit,
        calls_of_a_function_share_its_time;
    Sqlite:
        there_are_no_functions;
}

fn functions(names: &[&str], seconds: u64) -> Value {
    let declare = |name: &&str| json!({"name": name, "time_limit": seconds * 1_000_000});
    json!({"functions": names.iter().map(declare).collect::<Value>()})
}

async fn a_function_needs_a_grant(db: Database) {
    db.run(
        "CREATE FUNCTION split(whole text, at integer) RETURNS SETOF text
         LANGUAGE sql AS 'VALUES (left(whole, at)), (substr(whole, at + 1))'",
    )
    .await;
    let host = rig::probe(&db, &[]).await;
    let waiting =
        host.send(Method::POST, "/v1/teams/default/plugins", guests::probe_variant("with function")).await.expect(202);
    assert_eq!(waiting["waiting"]["needs"]["functions"], json!(["split"]));
    host.upload(guests::probe_variant("with function")).await.expect(201);
    host.trigger("probe", "each").enqueue(event("k", json!([{"split": "o'clock"}]))).await;
    await_ledger(&db, &["o' clock o'c lock"]).await;

    db.run("CREATE FUNCTION twin(a text) RETURNS text RETURN a; CREATE FUNCTION twin(a int) RETURNS int RETURN a")
        .await;
    for (name, cause) in [
        ("pg_sleep", "no function"),
        ("pg_catalog.pg_sleep", "no function"),
        ("tickhost.micros", "no function"),
        ("twin", "2 functions are named"),
    ] {
        mirror::upload(&host, functions(&[name], 1)).await.refused(422, cause);
    }
}

async fn functions_return_every_shape(db: Database) {
    db.run(
        r#"CREATE TABLE t (n smallint CHECK (n > 0)); CREATE SCHEMA "Jobs";
           CREATE FUNCTION "Jobs"."Add"(n smallint) RETURNS void LANGUAGE sql AS 'INSERT INTO t VALUES (n)';
           CREATE FUNCTION summary(OUT count bigint, OUT total bigint) LANGUAGE sql AS 'SELECT count(*), sum(n) FROM t';
           CREATE FUNCTION later(at timestamptz, by interval) RETURNS timestamptz RETURN at + by"#,
    )
    .await;
    let host = Host::start(&db, &[]).await;
    let mirror = Mirror::install(&host, functions(&["Jobs.Add", "summary", "later"], 5)).await;
    mirror.ok(json!({"Function": ["Jobs.Add", [[int(1), int(2)]]]})).await;
    assert_contains(&mirror.error(json!({"Function": ["Jobs.Add", [[int(3), int(0)]]]})).await, "Check");
    assert_eq!(mirror.ok(json!({"Function": ["summary", []]})).await, json!([{"Json": r#"{"count": 2, "total": 3}"#}]));
    let later = json!({"Function": ["later", [[instant("2027-01-01T00:00:00Z")], [text("90 minutes")]]]});
    assert_eq!(mirror.ok(later).await, json!([instant("2027-01-01T01:30:00Z")]));
    assert_contains(&mirror.error(json!({"Function": ["later", []]})).await, "takes 2 arguments");
}

async fn a_function_has_its_own_time_limit(db: Database) {
    db.run("CREATE FUNCTION nap(seconds integer) RETURNS void LANGUAGE sql AS 'SELECT pg_sleep(seconds)'").await;
    let host = Host::start(&db, &[]).await;
    let nap = |seconds| json!({"Function": ["nap", [[int(seconds)]]]});
    // The call takes longer than a transaction may otherwise stay open.
    Mirror::install(&host, functions(&["nap"], 60)).await.ok(nap(6)).await;
    assert_contains(&Mirror::install(&host, functions(&["nap"], 1)).await.error(nap(3600)).await, "statement timeout");
}

async fn calls_of_a_function_share_its_time(db: Database) {
    db.run(
        "CREATE FUNCTION split(whole text, at integer) RETURNS SETOF text
         LANGUAGE sql AS 'SELECT whole FROM pg_sleep(0.2)'",
    )
    .await;
    rig::probe_tables(&db).await;
    let host = Host::start(&db, &["--transaction-time", "500ms", "--run-time", "1s"]).await;
    host.upload(guests::probe_variant("with function")).await.expect(201);
    let record = rig::run_script(&host.trigger("probe", "each"), vec![json!({"split": "x"}); 100].into()).await;
    assert_contains(&record["reason"], "longer than");
    assert_eq!(db.count("ledger").await, 0);
}

async fn there_are_no_functions(db: Database) {
    let host = Host::start(&db, &[]).await;
    mirror::upload(&host, functions(&["nap"], 1)).await.refused(422, "SQLite has no stored functions");
}
