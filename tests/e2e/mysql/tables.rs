//! Tables as they are found on MySQL, and what is refused there.

use serde_json::{Value, json};

use crate::{
    mirror::{
        self, Mirror, compare, deadline, delivered, insert, int, read_only, select, series, table, text, update_if,
    },
    support::{Database, Host, Kind, eventually, host::assert_contains},
};

crate::tests! {
    MySql:
        what_cannot_be_had_is_refused_by_name,
        an_upsert_touches_only_its_own_key,
        changes_read_the_row_as_it_was,
        text_compares_by_its_columns_collation,
        keys_as_orms_make_them_serve_deadlines,
        zero_dates_and_huge_numbers_harm_no_other_row,
        nothing_is_rounded,
        odd_types_keep_their_values;
}

async fn start(db: &Database, sql: &str, columns: &[&str]) -> (Host, Mirror) {
    db.run(sql).await;
    let host = Host::start(db, &[]).await;
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], columns)]})).await;
    (host, mirror)
}

async fn what_cannot_be_had_is_refused_by_name(db: Database) {
    db.run("CREATE TABLE old (id bigint PRIMARY KEY) ENGINE = MyISAM; CREATE TABLE t (id text, UNIQUE (id(4)))").await;
    let host = Host::start(&db, &[]).await;
    for (manifest, cause) in [
        (json!({"tables": [table("old", &["id"], &["id"])]}), "would ignore a rollback"),
        (json!({"tables": [table("t", &["id"], &["id"])]}), "no primary key or unique index"),
        (json!({"tables": [table("mysql.user", &[], &["user"])]}), "no table"),
        (json!({"tables": [table("TICKHOST_token", &[], &["hash"])]}), "no table"),
        (json!({"functions": [{"name": "f", "time_limit": 1_000_000}]}), "no stored functions"),
    ] {
        mirror::upload(&host, manifest).await.refused(422, cause);
    }
}

async fn an_upsert_touches_only_its_own_key(db: Database) {
    let rows =
        "CREATE TABLE t (id bigint PRIMARY KEY, code bigint UNIQUE, version bigint); INSERT INTO t VALUES (1, 7, 0)";
    let (_host, mirror) = start(&db, rows, &["id", "code", "version"]).await;
    let row = [series("id", [int(99)]), series("code", [int(7)]), series("version", [int(1)])];
    assert_contains(&mirror.error(json!({"Upsert": ["t", row, "version"]})).await, "Unique");
    assert_eq!(db.rows("SELECT * FROM t").await, ["1|7|0"]);
}

async fn changes_read_the_row_as_it_was(db: Database) {
    let rows = "CREATE TABLE t (id bigint PRIMARY KEY, a bigint unsigned, b bigint); INSERT INTO t VALUES (1, 5, 9)";
    let (_host, mirror) = start(&db, rows, &["id", "a", "b"]).await;
    let copy = |to, from| json!({"column": to, "change": {"To": {"Column": from}}});
    let swap = json!({"table": "t", "filter": [], "set": [copy("a", "b"), copy("b", "a")], "returning": []});
    mirror.ok(json!({ "UpdateWhere": swap })).await;
    let take = |amount: i64| update_if("t", [series("id", [int(1)])], "a", json!({"Add": {"Value": int(-amount)}}));
    mirror.ok(take(2)).await;
    assert_contains(&mirror.error(take(8)).await, "out of range");
    assert_eq!(db.rows("SELECT a, b FROM t").await, ["7|5"]);
}

async fn text_compares_by_its_columns_collation(db: Database) {
    let rows = "CREATE TABLE t (id varchar(9) COLLATE utf8mb4_unicode_ci PRIMARY KEY, old varchar(9) CHARSET latin1);
                INSERT INTO t VALUES ('Bob', 'café'), ('x', '?')";
    let (_host, mirror) = start(&db, rows, &["id", "old"]).await;
    let find = |column, value| select("t", &["id"], json!({"filter": [compare(column, "Eq", &text(value))]}));
    assert_eq!(mirror.ok(find("id", "BOB")).await, json!([[text("Bob")]]));
    assert_eq!(mirror.ok(find("old", "CAFÉ")).await, json!([[text("Bob")]]));

    // A character that the column cannot hold never becomes a question mark.
    assert_ne!(mirror.run(&[find("old", "서")]).await.0[0]["Ok"], json!([[text("x")]]));
    let rows = [series("id", ["a", "b"].map(text)), series("old", ["서", "c"].map(text))];
    assert_contains(&mirror.error(insert("t", rows, &[])).await, "column");
    let set = json!({"To": {"Each": [text("서"), text("c")]}});
    assert_contains(
        &mirror.error(update_if("t", [series("id", ["Bob", "x"].map(text))], "old", set)).await,
        "character set",
    );
    assert_eq!(db.rows("SELECT old FROM t ORDER BY id").await, ["café", "?"]);
}

async fn keys_as_orms_make_them_serve_deadlines(db: Database) {
    const UUID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    let digits = UUID.replace('-', "");
    let mut keys = vec![
        ("binary(16)", "id:Uuid", format!("x'{digits}'"), UUID),
        ("char(32)", "id:Uuid", format!("'{digits}'"), &digits),
        ("varchar(191) COLLATE utf8mb4_unicode_ci", "id", "'Clé'".into(), "Clé"),
        ("bigint unsigned", "id", "7".into(), "7"),
    ];
    keys.extend((db.kind == Kind::MariaDb).then(|| ("uuid", "id", format!("'{UUID}'"), UUID)));
    let host = Host::start(&db, &["--column-zone", "Europe/Paris"]).await;
    for (index, (sql_type, id, value, key)) in keys.into_iter().enumerate() {
        let name = format!("t{index}");
        db.run(&format!(
            "CREATE TABLE {name} (id {sql_type} PRIMARY KEY, at datetime(6), done bit(1));
             INSERT INTO {name} VALUES ({value}, utc_timestamp() - INTERVAL 1 MINUTE, 0)"
        ))
        .await;
        let open = json!({"filter": [compare("done", "Eq", &json!({"Boolean": false}))]});
        let tables = [read_only(&name, &["id"], &[id, "at", "done"])];
        let manifest = json!({"name": name, "tables": tables, "triggers": [deadline(&name, "at", open, None)]});
        mirror::upload(&host, manifest).await.expect(201);
        assert_eq!(host.trigger(&name, "due").await_tasks("spent", 1).await[0]["key"], key);
    }
}

async fn zero_dates_and_huge_numbers_harm_no_other_row(db: Database) {
    db.run(
        "CREATE TABLE t (id bigint unsigned PRIMARY KEY, at datetime(6));
         INSERT INTO t VALUES (1, '0000-00-00'), (2, utc_timestamp()), (18446744073709551615, utc_timestamp())",
    )
    .await;
    let host = Host::start(&db, &["--column-zone", "UTC"]).await;
    let triggers = [deadline("t", "at", json!({}), None)];
    let mirror =
        Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id", "at"])], "triggers": triggers})).await;
    eventually(1, async || delivered(&host).await.len()).await;
    let warnings = host.trigger("mirror", "due").status().await["warnings"].to_string();
    assert!(warnings.contains("key 1 is never due") && warnings.contains("key 18446744073709551615"), "{warnings}");
    // An SDK refuses a value that is not of its column's kind.
    let ends = mirror.ok(select("t", &["id", "at"], json!({"order": [{"column": "id", "descending": false}]}))).await;
    assert!(ends[0][2]["Integer"].is_null() && ends[1][0]["Instant"].is_null(), "{ends}");
}

async fn nothing_is_rounded(db: Database) {
    let schema =
        "CREATE TABLE t (id bigint PRIMARY KEY, price double(8, 2), token binary(4), doc json, at TIMESTAMP NULL)";
    let (_host, mirror) = start(&db, schema, &["id", "price", "token", "doc:Json", "at"]).await;
    let add = |id, column, value: Value| insert("t", [series("id", [int(id)]), series(column, [value])], &[]);
    for (column, value) in [
        ("price", json!({"Float": 1.005})),
        ("token", json!({"Bytes": [1]})),
        ("at", mirror::instant("2027-01-01T00:00:00.6Z")),
    ] {
        assert_contains(&mirror.error(add(1, column, value)).await, &format!("t.{column}"));
    }
    // MariaDB keeps a document as text.
    let (_, record) = mirror.run(&[add(2, "doc", json!({"Json": "[0.12345678901234567891]"}))]).await;
    assert_eq!(record["outcome"], "succeeded");
    assert_eq!(db.count("t WHERE doc LIKE '%67891%'").await, db.count("t").await);

    mirror.ok(add(3, "price", json!({"Float": 1.25}))).await;
    mirror.ok(update_if("t", [series("id", [int(3)])], "at", json!({"To": "Now"}))).await;
    assert_eq!(db.count("t WHERE price = 1.25 AND at <= now(6)").await, 1);
}

async fn odd_types_keep_their_values(db: Database) {
    let schema = "CREATE TABLE t (id bigint AUTO_INCREMENT PRIMARY KEY, small tinyblob, short tinytext, born year,
                                  opens time, tags set('a', 'b'), flag tinyint(1));
                  INSERT INTO t (born, flag) VALUES (2027, 2), (NULL, 0)";
    let (_host, mirror) = start(&db, schema, &["id", "small", "short", "born", "opens", "tags", "flag"]).await;
    for (column, value) in [
        ("small", json!({"Bytes": vec![1; 300]})),
        ("short", text(&format!("{}   ", "x".repeat(255)))),
        ("born", int(5)),
        ("opens", text("2026-01-01 10:00:00")),
        ("tags", text("3")),
    ] {
        let set = update_if("t", [series("id", [1, 2].map(int))], column, json!({"To": {"Each": [value, "Null"]}}));
        assert_contains(&mirror.error(set).await, &format!("t.{column}"));
    }
    let yes = json!({"Boolean": true});
    let flagged = select("t", &["born", "flag"], json!({"filter": [compare("flag", "Eq", &yes)]}));
    assert_eq!(mirror.ok(flagged).await, json!([[int(2027)], [yes]]));
    assert_eq!(mirror.ok(insert("t", [series("id", [int(0)])], &["id"])).await, json!([[int(0)]]));
}
