//! Each limit ends in a clear error, and a plugin of another team works on beside it.

use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use crate::{
    mirror::{Mirror, int, read_only, select, series, table, update_if},
    rig::{self, event, run_script},
    support::{
        Api, Database, Host, eventually, guests,
        host::{TOKEN, assert_contains},
    },
};

crate::tests! {
    All:
        misbehaving_guests_harm_only_themselves,
        a_slow_statement_is_cancelled_in_the_database,
        sql_in_names_and_values_stays_text,
        a_teams_tasks_and_state_are_bounded,
        a_task_is_not_refused_for_its_neighbours_follow_ups;
    Sqlite:
        guests_share_a_total_of_memory,
        costly_uploads_are_refused,
        slow_and_large_requests_are_cut_off;
}

async fn neighbour_works(neighbour: &Api) {
    assert_eq!(
        run_script(&neighbour.trigger("probe", "loose"), json!([{"count": "alive"}])).await["outcome"],
        "succeeded"
    );
}

async fn failure(host: &Api, steps: Value) -> Value {
    run_script(&host.trigger("probe", "loose"), steps).await["failures"][0]["message"].clone()
}

async fn misbehaving_guests_harm_only_themselves(db: Database) {
    let flags = [
        "--run-time",
        "700ms",
        "--call-size",
        "8MiB",
        "--call-rows",
        "5000",
        "--follow-ups",
        "2",
        "--filter-depth",
        "8",
    ];
    let host = rig::probe(&db, &flags).await;
    let neighbour = host.new_team("neighbour").await;
    neighbour.install("probe").await;
    host.trigger("probe", "loose").patch(json!({"attempts": 1, "timeout": "1h"})).await;
    let follow_up = json!({"enqueue": {"steps": []}});
    for (steps, cause) in [
        (json!(["spin"]), "timeout of 700ms"),
        (json!(["sleep"]), "timeout of 700ms"),
        (json!([{"write": "holds a lock"}, "sleep"]), "timeout of 700ms"),
        (json!(["hog"]), "128 MiB of memory"),
        (json!(["recurse"]), "stack"),
        (json!([{"write-huge": 9}]), "too much data"),
        (json!([{"nest": 9}]), "nested 8 levels"),
        (json!([follow_up, follow_up, follow_up]), "2 tasks at the most"),
    ] {
        let (message, ()) = tokio::join!(failure(&host, steps), neighbour_works(&neighbour));
        assert_contains(&message, cause);
        // A success keeps the plugin from backing off.
        neighbour_works(&host).await;
    }
    let log = run_script(&host.trigger("probe", "loose"), json!(["flood"])).await["log"].clone();
    assert_contains(&log, "The rest of the log is left out");
    assert!(log.as_str().unwrap().len() < 17_000);

    db.fill("ledger (entry)", 5001, "'small'").await;
    assert_contains(&failure(&host, json!(["read-all"])).await, "5000 rows");
    db.run(&format!("UPDATE ledger SET entry = '{}'", "x".repeat(2000))).await;
    assert_contains(&failure(&host, json!(["read-all"])).await, "may return 8 MiB");
    neighbour_works(&neighbour).await;
    assert!(host.peak_mib().is_none_or(|peak| peak < 300), "{:?}", host.peak_mib());
}

async fn guests_share_a_total_of_memory(db: Database) {
    let host = rig::probe(&db, &["--total-guest-memory", "100MiB"]).await;
    let loose = host.trigger("probe", "loose");
    loose.patch(json!({"batch": 1})).await;
    loose.enqueue(Value::Array(vec![event("", json!([{"hoard": [80, "go"]}, {"write": "done"}])); 2])).await;
    eventually(true, async || {
        Value::from(loose.runs().await).to_string().contains("together have used up their memory")
    })
    .await;
    assert_eq!(run_script(&host.trigger("probe", "each"), json!([])).await["outcome"], "succeeded");
    rig::open_gate(&db, "go").await;
    rig::await_ledger(&db, &["done", "done"]).await;
}

async fn a_slow_statement_is_cancelled_in_the_database(db: Database) {
    let endless = db.pick(
        "(WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n)",
        "CAST(pg_sleep(3600) IS NULL AS int)",
        "sleep(3600)",
    );
    db.run(&format!(
        "CREATE TABLE t (id bigint PRIMARY KEY, n bigint);
         INSERT INTO t VALUES (1, 0);
         CREATE VIEW slow AS SELECT {endless} AS n"
    ))
    .await;
    let host = Host::start(&db, &["--transaction-time", "1h", "--read-time", "1h"]).await;
    let manifest = json!({"tables": [table("t", &["id"], &["id", "n"]), read_only("slow", &[], &["n"])]});
    let mirror = Mirror::install(&host, manifest).await;
    host.trigger("mirror", "calls").patch(json!({"timeout": "200ms"})).await;
    let lock = update_if("t", [series("id", [int(1)])], "n", json!({"To": {"Value": int(1)}}));
    let wait = select("slow", &["n"], json!({}));
    for calls in [vec![wait.clone()], vec![lock.clone(), wait]] {
        assert_contains(&mirror.run(&calls).await.1["reason"], "timeout of 200ms");
        db.run("UPDATE t SET n = n + 10").await;
    }
    assert_eq!(db.rows("SELECT n FROM t").await, ["20"]);
    if db.is_shared() {
        let sleeping = db.connections(if db.is_mysql() { "state = 'User sleep'" } else { "wait_event = 'PgSleep'" });
        eventually(0, async || db.count(&sleeping).await).await;
    }
    mirror.ok(lock).await;
}

async fn sql_in_names_and_values_stays_text(db: Database) {
    let name = r#"x"; DROP TABLE t; -- {lock} $1 ?"#;
    db.run(&format!(r#"CREATE TABLE t (id bigint PRIMARY KEY, "{}" text)"#, name.replace('"', "\"\""))).await;
    let host = Host::start(&db, &[]).await;
    crate::mirror::upload(&host, json!({"tables": [table(name, &[], &["id"])]})).await.refused(422, "has no table");
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id", name])]})).await;
    let value = crate::mirror::text("'); DROP TABLE t; --");
    mirror.ok(crate::mirror::insert("t", [series("id", [int(1)]), series(name, [value.clone()])], &[])).await;
    assert_eq!(
        mirror.ok(select("t", &[name], json!({"filter": [crate::mirror::compare(name, "Eq", &value)]}))).await,
        json!([[value]])
    );
    for other in ["t; DROP TABLE t", &db.own("token")] {
        assert!(mirror.run(&[select(other, &["id"], json!({}))]).await.0[0]["Err"]["Denied"].is_string());
    }
}

async fn a_teams_tasks_and_state_are_bounded(db: Database) {
    let host = rig::probe(&db, &["--team-tasks", "20", "--team-state", "1KiB"]).await;
    let neighbour = host.new_team("neighbour").await;
    neighbour.install("probe").await;
    host.trigger("probe", "loose").patch(json!({"attempts": 1})).await;
    let timers = |keys: std::ops::Range<u32>| {
        keys.map(
            |key| json!({"set-timer": {"key": key.to_string(), "at": "2099-01-01T00:00:00Z", "script": {"steps": []}}}),
        )
        .collect()
    };
    let claims = |keys: std::ops::Range<u32>| keys.map(|key| json!({"write-once": {"key": key.to_string()}})).collect();
    for api in [&*host, &neighbour] {
        assert_eq!([failure(api, timers(0..15)).await, failure(api, claims(0..6)).await], [Value::Null, Value::Null]);
    }
    assert_contains(&failure(&host, timers(15..40)).await, "20 stored tasks");
    assert_contains(&failure(&host, claims(6..40)).await, "1 KiB of state");
    let events = Value::from(vec![event("", json!([])); 10]).to_string();
    host.trigger("probe", "loose").send(Method::POST, "/events", events).await.refused(429, "20 stored tasks");
}

/// The probe, with a core module that is instantiated beside it.
fn probe_with(module: &str) -> Vec<u8> {
    let probe = guests::component("probe");
    let mut rest = &probe[8..];
    let mut modules = 0;
    while let [id, after @ ..] = rest {
        let digits = after.iter().position(|byte| byte & 0x80 == 0).unwrap() + 1;
        let length = after[..digits].iter().rev().fold(0, |length, byte| length << 7 | usize::from(byte & 0x7f));
        rest = &after[digits + length..];
        modules += u8::from(*id == 1);
    }
    let module = wat::parse_str(module).unwrap();
    [&probe[..], &[1, u8::try_from(module.len()).unwrap()], &module, &[2, 4, 1, 0, modules, 0]].concat()
}

async fn costly_uploads_are_refused(db: Database) {
    let host = rig::probe(&db, &["--upload-size", "1MiB"]).await;
    host.upload(vec![0; (1 << 20) + 1]).await.refused(413, "1 MiB");
    let grows_a_table =
        "(module (table 1 funcref) (func (drop (table.grow (ref.null func) (i32.const 1000000000)))) (start 0))";
    host.upload(probe_with(grows_a_table)).await.refused(422, "128 MiB of memory");
    host.upload(probe_with("(module (func (loop (br 0))) (start 0))")).await.refused(422, "did not return");
    host.kill().await;

    let locals = 2000;
    let loops = 3000;
    let uses: String =
        (0..locals).map(|n| format!("(local.set {n} (i32.add (local.get {n}) (i32.const 1)))")).collect();
    let body = format!(
        "(local {}) {} {uses} {}",
        "i32 ".repeat(locals),
        "loop ".repeat(loops),
        "local.get 0 br_if 0 end ".repeat(loops)
    );
    let bomb = wat::parse_str(format!(
        r#"(component (core module $m (func (export "f") {body})) (core instance (instantiate $m)))"#
    ))
    .unwrap();
    for (flags, cause) in
        [(["--compile-time", "300ms"], "more than 300ms"), (["--compile-memory", "100MiB"], "may use 100 MiB")]
    {
        let host = Host::start(&db, &flags).await;
        let (reply, ()) = tokio::join!(host.upload(bomb.clone()), neighbour_works(&host));
        reply.refused(422, cause);
        assert!(host.peak_mib().is_none_or(|peak| peak < 200));
        host.kill().await;
    }
}

async fn slow_and_large_requests_are_cut_off(db: Database) {
    let host = rig::probe(&db, &["--client-time", "300ms", "--request-size", "1KiB"]).await;
    let events = format!(
        "POST {}/events HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\n",
        host.trigger("probe", "each").path
    );
    for (sent, answer) in [
        (events.clone(), ""),
        (format!("{events}content-length: 100\r\n\r\n{{"), "HTTP/1.1 408"),
        (format!("{events}content-length: 2000\r\n\r\n"), "HTTP/1.1 413"),
        (format!("{events}transfer-encoding: chunked\r\n\r\n800\r\n{}", " ".repeat(2048)), "HTTP/1.1 413"),
    ] {
        let mut stream = TcpStream::connect(host.url.trim_start_matches("http://")).await.unwrap();
        let mut received = String::new();
        stream.write_all(sent.as_bytes()).await.unwrap();
        stream.read_to_string(&mut received).await.unwrap();
        assert!(received.starts_with(answer), "{received}");
    }
    Api::new(&host.url).send(Method::GET, "/readyz", "").await.expect(200);
}

async fn a_task_is_not_refused_for_its_neighbours_follow_ups(db: Database) {
    let host = rig::probe(&db, &["--follow-ups", "3"]).await;
    let each = host.trigger("probe", "each");
    each.patch(json!({"attempts": 1})).await;
    each.enqueue(vec![event("k", json!([{"enqueue": {"steps": [{"write": "followed"}]}}])); 20].into()).await;
    rig::await_ledger(&db, &["followed"; 20]).await;
}
