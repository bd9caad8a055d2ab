//! Time columns that do not say their zone, and deadlines on dates and views.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    mirror::{self, Mirror, compare, deadline, delivered, insert, instant, int, read_only, select, series, table},
    rig::{self, Simulation, at, time},
    support::{Api, Database, Host, eventually, host::assert_contains},
};

crate::tests! {
    All:
        the_column_zone_outlives_its_flag,
        local_times_at_a_clock_change_are_never_early,
        a_date_is_due_when_it_starts_in_the_zone,
        a_view_gives_each_tenant_its_offset;
    Servers:
        a_zoneless_column_waits_for_its_zone,
        a_version_in_the_repeated_hour_is_refused;
    Sqlite:
        spellings_compare_as_instants,
        numbers_wait_for_their_unit,
        a_value_that_is_no_time_is_reported,
        the_index_serves_every_spelling;
}

fn watching(table: &str, column: &str) -> Value {
    let due = deadline(table, column.split(':').next().unwrap(), json!({}), None);
    json!({"tables": [mirror::table(table, &["id"], &["id", column])], "triggers": [due]})
}

async fn set_format(host: &Api, table: &str, column: &str, format: &str) -> crate::support::host::Reply {
    host.send(Method::PUT, &format!("/v1/time-columns/{table}/{column}"), json!({ "format": format }).to_string()).await
}

async fn local_times_at_a_clock_change_are_never_early(db: Database) {
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY, at timestamp);
         INSERT INTO t VALUES (1, '2030-03-31 02:30:00'), (2, '2030-03-31 03:15:00'),
         (3, '2030-10-27 02:30:00'), (4, '2030-10-27 01:59:00')",
    )
    .await;
    let host = Simulation::start(&db, time("2030-03-31T01:29:59Z"), &["--column-zone", "Europe/Paris"]).await;
    Mirror::install(&host, watching("t", "at")).await;
    let expected = ["1 2030-03-31T01:30:00Z", "2 2030-03-31T01:15:00Z", "4 2030-10-26T23:59:00Z"];
    eventually(&expected[1..2], async || delivered(&host).await).await;
    host.clock.set(time("2030-10-27T01:29:59Z"));
    eventually(expected, async || delivered(&host).await).await;
    host.clock.set(time("2030-10-27T01:30:00Z"));
    eventually(true, async || delivered(&host).await.contains(&"3 2030-10-27T01:30:00Z".to_owned())).await;
}

async fn a_zoneless_column_waits_for_its_zone(db: Database) {
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY, at timestamp, sure timestamptz);
         INSERT INTO t (id, at) VALUES (1, '2020-01-01 09:00:00')",
    )
    .await;
    let host = Host::start(&db, &[]).await;
    let waiting = mirror::upload(&host, watching("t", "at")).await.expect(202);
    assert_contains(&waiting["waiting"]["reason"], "`t.at` is a timestamp without a time zone");
    let (table, zoneless) = if db.is_mysql() { ("t", "datetime") } else { ("public.t", "timestamp") };
    host.kill().await;

    let host = Host::start(&db, &["--column-zone", "America/Lima"]).await;
    eventually(["1 2020-01-01T14:00:00Z"], async || delivered(&host).await).await;
    // A column's own zone comes first, and a running plugin follows it.
    set_format(&host, "t", "at", "Asia/Seoul").await.expect(200);
    assert_eq!(Mirror::of(&host).ok(select("t", &["at"], json!({}))).await, json!([[instant("2020-01-01T00:00:00Z")]]));
    assert_eq!(
        host.get("/v1/time-columns").await,
        json!([
            {"table": "*", "column": "*", "format": "America/Lima"},
            {"table": table, "column": "at", "format": "Asia/Seoul"},
        ])
    );

    set_format(&host, "t", "sure", "UTC").await.refused(422, &format!("only a `{zoneless}` column"));
    set_format(&host, "t", "at", "CET").await.refused(422, "name a region's zone");
    host.send(Method::DELETE, &format!("/v1/time-columns/{table}/at"), "").await.expect(204);
}

async fn a_version_in_the_repeated_hour_is_refused(db: Database) {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, at timestamp)").await;
    let host = Host::start(&db, &["--column-zone", "Europe/Paris"]).await;
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id", "at"])]})).await;
    let upsert = |at| json!({"Upsert": ["t", [series("id", [int(1)]), series("at", [instant(at)])], "at"]});
    assert_contains(
        &mirror.error(upsert("2026-10-25T00:40:00Z")).await,
        if db.is_mysql() { "has no zone" } else { "make it a timestamptz" },
    );
    assert_eq!(mirror.ok(upsert("2026-10-25T01:10:00Z")).await, json!([true]));
}

async fn spellings_compare_as_instants(db: Database) {
    db.run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, at TEXT);
         INSERT INTO t VALUES
         (1, '2027-01-01T18:00:00.000001+09:00'), (2, '2027-01-01 09:00:00'), (3, '2027-01-01T09:00:00.123Z'),
         (4, '2026-12-31T23:00:00-10:00'), (5, '2027-01-02T00:00:00+14:00'), (6, '2027-01-01')",
    )
    .await;
    let host = Host::start(&db, &[]).await;
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id", "at:Instant"])]})).await;
    let order = json!([{"column": "at", "descending": false}, {"column": "id", "descending": false}]);
    for (comparator, ids) in
        [("Eq", vec![2, 4]), ("Gt", vec![1, 3, 5]), ("Le", vec![6, 2, 4]), ("Ne", vec![6, 1, 3, 5])]
    {
        let filter = [compare("at", comparator, &instant("2027-01-01T09:00:00Z"))];
        let found = mirror.ok(select("t", &["id"], json!({"filter": filter, "order": order}))).await;
        assert_eq!(found[0], Value::from_iter(ids.into_iter().map(int)), "{comparator}");
    }
}

async fn numbers_wait_for_their_unit(db: Database) {
    let past = at("00:00:00").timestamp_millis();
    let future = at("00:00:00.001").timestamp_millis();
    db.run(&format!(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME); INSERT INTO t VALUES (1, {past}), (2, {future})"
    ))
    .await;
    let host = Simulation::start(&db, at("00:00:00"), &[]).await;
    assert_contains(
        &mirror::upload(&host, watching("t", "at")).await.expect(202)["waiting"]["reason"],
        "holds times as numbers",
    );

    set_format(&host, "t", "at", "milliseconds").await.expect(200);
    eventually(["1 2030-01-01T00:00:00Z"], async || delivered(&host).await).await;
    let add = insert("t", [series("id", [int(3)]), series("at", [instant("2031-01-01T00:00:00.250Z")])], &[]);
    Mirror::of(&host).ok(add).await;
    assert_eq!(db.rows("SELECT at FROM t WHERE id = 3").await, ["1924992000250"]);
}

async fn a_value_that_is_no_time_is_reported(db: Database) {
    db.run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, at DATETIME);
         INSERT INTO t VALUES (1, '01/02/2020'), (2, '2020-01-02 10:00'), (3, 1577959200), (4, NULL)",
    )
    .await;
    let host = Host::start(&db, &[]).await;
    Mirror::install(&host, watching("t", "at")).await;
    eventually(["2 2020-01-02T10:00:00Z"], async || delivered(&host).await).await;
    let warnings = host.trigger("mirror", "due").status().await["warnings"].clone();
    let say = |key, value| format!("the row with key {key} is never due: its `t.at` is {value}, which is no instant");
    assert_eq!(warnings, json!([say(1, "'01/02/2020'"), say(3, "1577959200")]));
}

async fn the_index_serves_every_spelling(db: Database) {
    let values = [("iso", "'2027-01-01T09:00:00+09:00'"), ("epoch", "1798794000")];
    for (name, value) in values {
        db.run(&format!(
            "CREATE TABLE {name} (id INTEGER PRIMARY KEY, at);
             CREATE INDEX {name}_at ON {name} (at);
             INSERT INTO {name} VALUES (1, {value})"
        ))
        .await;
    }
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = Host::command(&db.url, &[]);
    let host = Host::spawn(command.env("TICKHOST_LOG", "tickhost=trace").stderr(log.reopen().unwrap())).await;
    set_format(&host, "epoch", "at", "seconds").await.expect(200);
    let manifest = json!({"tables": values.map(|(name, _)| table(name, &["id"], &["id", "at:Instant"]))});
    let mirror = Mirror::install(&host, manifest).await;
    for (name, _) in values {
        let filter = compare("at", "Le", &instant("2027-01-01T00:00:00Z"));
        mirror.ok(select(name, &["id"], json!({"filter": [filter]}))).await;
        // The statement that the host sent, with a stand-in for the function that only the host has.
        let logged = std::fs::read_to_string(log.path()).unwrap();
        let logged = logged.replace("\\\"", "\"").replace("tickhost_instant", "max");
        let line = logged.lines().rfind(|line| line.contains(&format!(r#"FROM "{name}""#))).unwrap();
        let (_, sent) = line.split_once("sql=\"").unwrap();
        let plan = db.rows(&format!("EXPLAIN QUERY PLAN {}", sent.trim_end_matches('"').replace('?', "1"))).await;
        assert!(plan[0].contains(&format!("SEARCH t USING COVERING INDEX {name}_at")), "{plan:?}");
    }
}

async fn a_date_is_due_when_it_starts_in_the_zone(db: Database) {
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY, day date);
         INSERT INTO t VALUES (1, '2030-01-01'), (2, '2030-01-02'), (3, '2030-01-03')",
    )
    .await;
    let host = Simulation::start(&db, at("23:59:59"), &[]).await;
    let manifest = |zone| {
        let due = deadline("t", "day", json!({"offset": 9 * 3_600_000_000_i64}), zone);
        json!({"tables": [table("t", &["id"], &["id", "day"])], "triggers": [due]})
    };
    mirror::upload(&host, manifest(None)).await.refused(422, "needs the `zone`");
    Mirror::install(&host, manifest(Some("Asia/Seoul"))).await;
    eventually(["1 2030-01-01T00:00:00Z"], async || delivered(&host).await).await;
    host.clock.set(time("2030-01-02T00:00:00Z"));
    eventually(["1 2030-01-01T00:00:00Z", "2 2030-01-02T00:00:00Z"], async || delivered(&host).await).await;

    // Another zone moves what is still to come, and repeats nothing.
    host.trigger("mirror", "due").patch(json!({"zone": "Europe/Paris"})).await;
    host.clock.set(time("2030-01-03T08:00:00Z"));
    eventually(["1 2030-01-01T00:00:00Z", "2 2030-01-02T00:00:00Z", "3 2030-01-03T08:00:00Z"], async || {
        delivered(&host).await
    })
    .await;
}

async fn a_view_gives_each_tenant_its_offset(db: Database) {
    let due = db.pick(
        "datetime(cart.touched_at, tenant.minutes || ' minutes')",
        "cart.touched_at + tenant.minutes * interval '1 minute'",
        "cart.touched_at + INTERVAL tenant.minutes MINUTE",
    );
    let start = db.time(rig::at("00:00:00"));
    db.run(&format!(
        "CREATE TABLE tenant (id bigint PRIMARY KEY, minutes integer);
         CREATE TABLE cart (id bigint PRIMARY KEY, tenant_id bigint, touched_at timestamptz);
         CREATE VIEW abandoned AS SELECT cart.id AS cart_id, {due} AS due_at
         FROM cart JOIN tenant ON tenant.id = tenant_id;
         INSERT INTO tenant VALUES (1, 10), (2, 60);
         INSERT INTO cart VALUES (1, 1, {start}), (2, 2, {start}), (3, 1, {start})"
    ))
    .await;
    // On MySQL a sum is a `datetime`, in the zone of the host's session.
    let flags: &[&str] = if db.is_mysql() { &["--column-zone", "Asia/Kathmandu"] } else { &[] };
    let host = Simulation::start(&db, at("00:00:00"), flags).await;
    let tables = [read_only("abandoned", &["cart_id"], &["cart_id", "due_at"]), read_only("cart", &["id"], &["id"])];
    let manifest =
        |base| json!({"tables": tables, "triggers": [deadline("abandoned", "due_at", json!({ "base": base }), None)]});
    mirror::upload(&host, manifest(None)).await.refused(422, "must name the base table");
    let writable_view = json!({"tables": [table("abandoned", &[], &["cart_id"])]});
    mirror::upload(&host, writable_view).await.refused(422, "can only be read");
    Mirror::install(&host, manifest(Some("cart"))).await;

    // Only the base row's lock counts.
    let application = match db.is_shared() {
        true => Some(db.begin("SELECT id FROM tenant FOR UPDATE; SELECT id FROM cart WHERE id = 3 FOR UPDATE").await),
        false => None,
    };
    host.go_to("00:59:00");
    eventually(db.pick(2, 1, 1), async || delivered(&host).await.len()).await;
    drop(application);
    eventually(["1 2030-01-01T00:10:00Z", "2 2030-01-01T01:00:00Z", "3 2030-01-01T00:10:00Z"], async || {
        host.clock.set(host.clock.now() + chrono::TimeDelta::minutes(1));
        delivered(&host).await
    })
    .await;
}

async fn the_column_zone_outlives_its_flag(db: Database) {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY, at timestamp); INSERT INTO t VALUES (1, '2020-01-01 09:00:00')")
        .await;
    Host::start(&db, &["--column-zone", "America/Lima"]).await.kill().await;
    let other = Host::command(&db.url, &["--column-zone", "Asia/Seoul"]).output().await.unwrap();
    assert_contains(&String::from_utf8(other.stderr).unwrap().into(), "read in America/Lima, not Asia/Seoul");

    let host = Host::start(&db, &[]).await;
    Mirror::install(&host, watching("t", "at")).await;
    eventually(["1 2020-01-01T14:00:00Z"], async || delivered(&host).await).await;
    host.send(Method::DELETE, "/v1/time-columns/*/*", "").await.expect(204);
    host.kill().await;
    assert_eq!(
        Host::start(&db, &["--column-zone", "Asia/Seoul"]).await.get("/v1/time-columns").await[0]["format"],
        "Asia/Seoul"
    );
}
