//! Every kind of value, name and key, in both directions.

use serde_json::{Value, json};

use crate::{
    mirror::{self, Mirror, compare, insert, instant, int, select, series, table, text, update_if},
    rig::Simulation,
    support::{Database, Host, eventually, host::assert_contains},
};

crate::tests! {
    All:
        values_come_back_as_they_went_in,
        a_value_that_does_not_fit_is_refused,
        names_and_keys_of_every_shape_work,
        constraints_are_typed_and_doom_the_run,
        generated_columns_are_only_read,
        a_restricted_delete_is_a_foreign_key_error;
    Postgres:
        other_schemas_and_partitions_work,
        a_deferrable_key_is_a_key;
    Sqlite:
        the_plugin_says_what_loose_columns_hold;
}

const UUID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

fn decimal(digits: &str) -> Value {
    json!({ "Decimal": digits })
}

fn local_time(db: &Database) -> &'static str {
    if db.is_mysql() { "datetime(6)" } else { "timestamp(6)" }
}

/// A sample's type, which is its column's name too, without the kind that the plugin takes it for.
fn sql_type(sample: &str) -> &str {
    sample.split(':').next().unwrap()
}

/// Each column's type, and two values for it.
fn samples(db: &Database) -> Vec<(&'static str, [Value; 2])> {
    let mut samples = vec![
        ("smallint", [int(-32_768), int(32_767)]),
        ("integer", [int(i32::MIN.into()), int(i32::MAX.into())]),
        ("bigint", [int(i64::MIN), int(i64::MAX)]),
        ("double precision", [json!({"Float": 0.1 + 0.2}), json!({"Float": -1.797_693_134_862_315_7e308})]),
        (db.pick("real", "real", "float"), [json!({"Float": 0.1}), json!({"Float": 1_234.567})]),
        ("numeric(12, 2)", [decimal("-0.01"), decimal("9999999999.99")]),
        ("boolean", [json!({"Boolean": true}), json!({"Boolean": false})]),
        ("text", [text("'); DROP TABLE t; -- \\ \" $1 ? {x} 서울 🙂"), text("007")]),
        ("varchar(3)", [text("서울시"), text("")]),
        ("char(5)", [text("ab"), text("abcde")]),
        ("date", [json!({"Date": -719_162}), json!({"Date": 2_932_896})]),
        (local_time(db), [instant("2027-01-01T00:00:00.000001Z"), instant("1988-07-01T00:00:00Z")]),
        (db.pick("blob", "bytea", "blob"), [json!({"Bytes": [0, 255, 39]}), json!({"Bytes": []})]),
    ];
    let uuids = [json!({ "Uuid": UUID }), json!({"Uuid": "00000000-0000-0000-0000-000000000000"})];
    if db.is_mysql() {
        samples.extend([
            ("binary(16):Uuid", uuids.clone()),
            ("char(32):Uuid", uuids.clone()),
            ("varchar(36):Uuid", uuids),
            ("json:Json", [json!({"Json": r#"{"n": 1.5}"#}), json!({"Json": "[]"})]),
            ("bit(1)", [json!({"Boolean": true}), json!({"Boolean": false})]),
            ("tinyint(1):Integer", [int(2), int(-128)]),
            ("tinyint:Boolean", [json!({"Boolean": true}), json!({"Boolean": false})]),
            ("bit(9)", [int(511), int(0)]),
            ("int unsigned", [int(u32::MAX.into()), int(0)]),
            ("bigint unsigned", [int(i64::MAX), int(0)]),
            ("decimal(65, 1)", [decimal("123456789012345678901234567890123456789012345.5"), decimal("0.1")]),
            ("enum('sad', 'it''s fine', '1')", [text("it's fine"), text("1")]),
            ("set('a', 'b')", [text("a,b"), text("")]),
            ("varchar(9) charset latin1", [text("café"), text("a")]),
            ("time", [text("23:59:58"), text("-01:00:00")]),
            ("TIMESTAMP(6)", [instant("1970-01-01T00:00:01Z"), instant("2038-01-19T03:14:07.999999Z")]),
        ]);
    } else {
        samples.extend([
            ("uuid", uuids),
            ("jsonb", [json!({"Json": r#"{"n": 12345678901234567890.10}"#}), json!({"Json": "[]"})]),
            ("json", [json!({"Json": r#"{ "b":1,  "a":2 }"#}), json!({"Json": "[1]"})]),
            ("timestamptz", [instant("1969-12-31T23:59:59.999999Z"), instant("9999-12-31T23:59:59.999999Z")]),
        ]);
    }
    if db.is_postgres() {
        samples.extend([
            ("numeric", [decimal("123456789012345678901234567890.000000000000000000001"), decimal("0")]),
            ("mood", [text("it's \\ fine"), text("sad")]),
            ("known_mood", [text("sad"), text("it's \\ fine")]),
            ("code", [text("abc"), text("d")]),
            ("positive", [int(1), int(2)]),
            ("inet", [text("192.0.2.1"), text("2001:db8::/32")]),
            ("interval", [text("1 mon 2 days 03:00:00"), text("00:00:01")]),
            ("numeric(10, 2)[]", [text("{1.23,NULL}"), text("{{1.00},{2.50}}")]),
            ("integer[]", [text("{1,2,NULL}"), text("{}")]),
        ]);
    }
    samples
}

/// A host with the mirror on a table `t`, which has a key and a column named after each sample's type.
async fn start(db: &Database) -> (Host, Mirror) {
    if db.is_postgres() {
        db.run(
            r"CREATE TYPE mood AS ENUM ('sad', 'it''s \ fine'); CREATE DOMAIN known_mood AS mood;
              CREATE DOMAIN code AS varchar(3); CREATE DOMAIN positive AS integer CHECK (VALUE > 0)",
        )
        .await;
    }
    let types: Vec<_> = samples(db).into_iter().map(|(name, _)| name).collect();
    let columns: String = types.iter().map(|name| format!(r#", "{0}" {0}"#, sql_type(name))).collect();
    db.try_as_written(&format!("CREATE TABLE t (id bigint PRIMARY KEY{columns})")).await.unwrap();
    let host = Host::start(db, &["--column-zone", "Asia/Seoul"]).await;
    let manifest = json!({"tables": [table("t", &["id"], &[&["id"], &types[..]].concat())]});
    let mirror = Mirror::install(&host, manifest).await;
    (host, mirror)
}

pub async fn values_come_back_as_they_went_in(db: Database) {
    let (_host, mirror) = start(&db).await;
    let none = json!("Null");
    for (sample, [first, second]) in samples(&db) {
        let column = sql_type(sample);
        let by_id = json!({"order": [{"column": "id", "descending": false}]});
        let (answers, record) = mirror
            .run(&[
                insert(
                    "t",
                    [series("id", [1, 2, 3].map(int)), series(column, [first.clone(), second.clone(), none.clone()])],
                    &[],
                ),
                select("t", &[column], by_id.clone()),
                select("t", &["id"], json!({"filter": [compare(column, "Eq", &first)]})),
                select("t", &["id"], json!({"filter": [{"OneOf": {"column": column, "values": [second]}}]})),
                update_if("t", [series("id", [int(1)])], column, json!({"To": {"Value": none}})),
                update_if("t", [series("id", [int(2)])], column, json!({"To": {"Each": [first]}})),
                update_if("t", [series("id", [int(3)])], column, json!({"To": {"Value": second}})),
                select("t", &[column], by_id),
                json!({"DeleteWhere": {"table": "t", "filter": [], "returning": []}}),
            ])
            .await;
        let expected = [
            json!([]),
            json!([[first, second, none]]),
            json!([[int(1)]]),
            json!([[int(2)]]),
            json!([true]),
            json!([true]),
            json!([true]),
            json!([[none, first, second]]),
            json!([]),
        ];
        assert_eq!(answers, expected.map(|answer| json!({ "Ok": answer })), "{column}: {}", record["reason"]);
    }
    // What is stored is what the application expects, and not merely what the host reads back.
    let row = [
        series("id", [int(1)]),
        series(local_time(&db), [instant("2027-01-01T00:00:00.5Z")]),
        series("date", [json!({"Date": 20_819})]),
    ];
    mirror.ok(insert("t", row, &[])).await;
    let stored = format!(r#"SELECT substr(CAST("{}" AS char(30)), 1, 21), "date" FROM t"#, local_time(&db));
    assert_eq!(db.rows(&stored).await, ["2027-01-01 09:00:00.5|2027-01-01"]);
}

async fn a_value_that_does_not_fit_is_refused(db: Database) {
    let (_host, mirror) = start(&db).await;
    let mut cases = vec![
        ("varchar(3)", text("abcd"), "3 characters"),
        ("varchar(3)", text("abc "), "3 characters"),
        ("numeric(12, 2)", decimal("1.005"), "2 digits after the point"),
        ("bigint", json!({"Float": 1.0}), "integer values, not float"),
        ("bigint", decimal("1.5"), "no integer"),
        (local_time(&db), text("2027-01-01 09:00:00+09"), "instant values, not text"),
        ("json", json!({"Json": "{"}), "not JSON"),
        (db.pick("uuid", "uuid", "binary(16)"), text("42"), "no uuid"),
        ("text", text("a\0b"), "NUL"),
    ];
    cases.extend(db.pick(
        vec![("numeric(12, 2)", decimal("12345678901234567890.12"), "cannot keep every digit")],
        vec![
            ("smallint", int(40_000), "out of range"),
            ("numeric(10, 2)[]", text("{1.2,1.239}"), "digits after the point"),
            ("code", text("abcd"), "3 characters"),
            ("mood", text("glad"), "has no label"),
            ("positive", int(0), "Check"),
        ],
        vec![
            ("smallint", int(40_000), "ut of range"),
            ("int unsigned", int(-1), "ut of range"),
            ("bit(9)", int(512), "column"),
            ("numeric(12, 2)", decimal("10000000000"), "ut of range"),
            ("float", json!({"Float": 1e39}), "cannot hold"),
            ("enum('sad', 'it''s fine', '1')", text("SAD"), "has no label"),
            ("set('a', 'b')", text("a,c"), "truncated"),
            ("varchar(9) charset latin1", text("서울"), "column"),
            ("text", text(&"é".repeat(40_000)), "column"),
            ("time", text("10:00:00.7"), "column"),
            ("TIMESTAMP(6)", instant("2039-01-01T00:00:00Z"), "1970 to 2038"),
        ],
    ));
    for (column, value, cause) in cases {
        assert_contains(
            &mirror.error(insert("t", [series("id", [int(1)]), series(column, [value])], &[])).await,
            cause,
        );
    }
    assert_eq!(db.count("t").await, 0);

    db.run(r#"INSERT INTO t (id, "bigint") VALUES (1, 9223372036854775807)"#).await;
    assert_contains(
        &mirror.error(update_if("t", [series("id", [int(1)])], "bigint", json!({"Add": {"Value": int(1)}}))).await,
        "out of range",
    );
}

async fn names_and_keys_of_every_shape_work(db: Database) {
    db.run(&format!(
        r#"CREATE TABLE "Order ""줄"""
           ("group" varchar(9), "UUID" {}, "날짜" date, "select" bigint, "$1 ?" timestamptz,
           PRIMARY KEY ("group", "UUID", "날짜"))"#,
        db.pick("uuid", "uuid", "binary(16)")
    ))
    .await;
    let name = r#"Order "줄""#;
    let key = ["group", "UUID", "날짜"];
    let host = Simulation::start(&db, crate::rig::at("00:00:00"), &[]).await;
    let tables = [table(name, &key, &["group", "UUID:Uuid", "날짜", "select", "$1 ?"])];
    let manifest = json!({"tables": tables, "triggers": [mirror::deadline(name, "$1 ?", json!({}), None)]});
    let mirror = Mirror::install(&host, manifest).await;

    let keys = |uuid: &str| {
        [
            series("group", [text(r#"a","b"#)]),
            series("UUID", [json!({ "Uuid": uuid })]),
            series("날짜", [json!({"Date": 1})]),
        ]
    };
    let row = |version| keys(UUID).into_iter().chain([series("select", [int(version)])]).collect::<Value>();
    assert_eq!(mirror.ok(json!({"Upsert": [name, row(5), "select"]})).await, json!([true]));
    assert_eq!(mirror.ok(json!({"Upsert": [name, row(4), "select"]})).await, json!([false]));
    assert_eq!(
        mirror.ok(update_if(name, keys(&UUID.to_uppercase()), "$1 ?", json!({"To": "Now"}))).await,
        json!([true])
    );

    host.go_to("00:00:01");
    let spent = host.trigger("mirror", "due").await_tasks("spent", 1).await.remove(0);
    assert_eq!(
        serde_json::from_str::<Value>(spent["key"].as_str().unwrap()).unwrap(),
        json!([r#"a","b"#, UUID, "1970-01-02"])
    );
    assert_eq!(
        mirror.ok(json!({"DeleteIf": {"table": name, "key": keys(UUID), "condition": []}})).await,
        json!([true])
    );
}

async fn constraints_are_typed_and_doom_the_run(db: Database) {
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY, parent bigint NOT NULL CHECK (parent < 100),
                         FOREIGN KEY (parent) REFERENCES t (id));
         INSERT INTO t VALUES (1, 1)",
    )
    .await;
    let deferred = if db.is_mysql() { "" } else { "DEFERRABLE INITIALLY DEFERRED" };
    db.run(&format!("CREATE TABLE late (id bigint, FOREIGN KEY (id) REFERENCES t (id) {deferred})")).await;
    let host = Host::start(&db, &[]).await;
    let late = mirror::merged(table("late", &[], &["id"]), json!({"delete": false}));
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id", "parent"]), late]})).await;
    let add = |id, parent| insert("t", [series("id", [int(id)]), series("parent", [parent])], &[]);
    for (bad, kind) in [
        (add(1, int(1)), "Unique"),
        (add(3, int(9)), "ForeignKey"),
        (add(3, json!("Null")), "NotNull"),
        (add(3, int(100)), "Check"),
    ] {
        let (answers, record) = mirror.run(&[add(2, int(1)), bad, add(4, int(1))]).await;
        assert_eq!(
            [&answers[1]["Err"]["Constraint"]["kind"], &answers[2]["Err"]["Constraint"]["kind"], &record["outcome"]],
            [kind, kind, "dead"]
        );
    }
    let (answers, record) = mirror.run(&[add(2, int(1)), insert("late", [series("id", [int(9)])], &[])]).await;
    assert_eq!((answers[1]["Ok"].is_array(), &record["outcome"]), (!deferred.is_empty(), &json!("dead")));
    assert_eq!(mirror.ok(select("t", &["id"], json!({"lock": true}))).await, json!([[int(1)]]));
}

async fn generated_columns_are_only_read(db: Database) {
    let key = db.serial_key();
    db.run(&format!("CREATE TABLE t (id {key}, n bigint, twice bigint GENERATED ALWAYS AS (n * 2) STORED)")).await;
    let host = Host::start(&db, &[]).await;
    let manifest = json!({"tables": [table("t", &[], &["twice"])]});
    mirror::upload(&host, manifest).await.refused(422, "`t.twice` is generated");

    let mut declared = mirror::read_only("t", &["id"], &["id", "twice", "n"]);
    declared["columns"][2]["access"] = json!(["Insert"]);
    let mirror = Mirror::install(&host, json!({ "tables": [declared] })).await;
    assert_eq!(mirror.ok(insert("t", [series("n", [int(21)])], &["id", "twice"])).await, json!([[int(1)], [int(42)]]));
}

async fn other_schemas_and_partitions_work(db: Database) {
    db.run(
        r#"CREATE SCHEMA "Sales";
           CREATE TABLE "Sales".t (id bigint, at timestamptz, n bigint, PRIMARY KEY (id, at))
           PARTITION BY RANGE (at);
           CREATE TABLE old PARTITION OF "Sales".t FOR VALUES FROM (MINVALUE) TO ('2020-01-01Z');
           CREATE TABLE new PARTITION OF "Sales".t DEFAULT;
           CREATE TABLE t (other text)"#,
    )
    .await;
    let host = Host::start(&db, &[]).await;
    let manifest = json!({
        "tables": [table("Sales.t", &["id", "at"], &["id", "at", "n"])],
        "triggers": [mirror::deadline("Sales.t", "at", json!({}), None)],
    });
    let mirror = Mirror::install(&host, manifest).await;
    let keys =
        || [series("id", [1, 1].map(int)), series("at", ["2019-01-01T00:00:00Z", "2021-01-01T00:00:00Z"].map(instant))];
    mirror.ok(insert("Sales.t", keys(), &[])).await;
    eventually(2, async || mirror::delivered(&host).await.len()).await;
    assert_eq!(
        mirror.ok(update_if("Sales.t", keys(), "n", json!({"To": {"Each": [int(7), int(8)]}}))).await,
        json!([true, true])
    );
    assert_eq!(db.rows("SELECT old.n, new.n FROM old, new").await, ["7|8"]);
}

async fn the_plugin_says_what_loose_columns_hold(db: Database) {
    db.run(&format!(
        "CREATE TABLE t (id char(32) PRIMARY KEY, flag integer, anything); INSERT INTO t VALUES ('{}', 1, 5)",
        UUID.replace('-', "")
    ))
    .await;
    let host = Host::start(&db, &[]).await;
    let manifest = json!({"tables": [table("t", &["id"], &["id:Uuid", "flag:Boolean", "anything"])]});
    let mirror = Mirror::install(&host, manifest).await;
    let by_id = json!({"filter": [compare("id", "Eq", &json!({ "Uuid": UUID }))]});
    let found = mirror.ok(select("t", &["id", "flag", "anything"], by_id)).await;
    assert_eq!(found, json!([[{"Uuid": UUID}], [{"Boolean": true}], [int(5)]]));
}

async fn a_restricted_delete_is_a_foreign_key_error(db: Database) {
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY);
         CREATE TABLE child (id bigint, FOREIGN KEY (id) REFERENCES t (id) ON DELETE RESTRICT);
         INSERT INTO t VALUES (1); INSERT INTO child VALUES (1)",
    )
    .await;
    let host = Host::start(&db, &[]).await;
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id"])]})).await;
    let delete = json!({"DeleteIf": {"table": "t", "key": [series("id", [int(1)])], "condition": []}});
    assert_contains(&mirror.error(delete).await, "ForeignKey");
}

async fn a_deferrable_key_is_a_key(db: Database) {
    db.run("CREATE TABLE t (id bigint PRIMARY KEY DEFERRABLE, n bigint); INSERT INTO t VALUES (1, 0)").await;
    let host = Host::start(&db, &[]).await;
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id", "n"])]})).await;
    let set = update_if("t", [series("id", [int(1)])], "n", json!({"To": {"Value": int(1)}}));
    assert_eq!(mirror.ok(set).await, json!([true]));
}
