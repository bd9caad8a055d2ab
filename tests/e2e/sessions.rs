//! PostgreSQL's settings hold for a plugin as they do for the application, and mislead the host in nothing.

use serde_json::json;

use crate::{
    mirror::{self, Mirror, compare, insert, int, read_only, select, series, table, text},
    model,
    support::{Database, Host, Kind, Server, Setup, eventually, host::assert_contains},
    types,
};

crate::tests! {
    Postgres:
        defaults_see_the_databases_zone,
        the_applications_code_sees_its_own_planner_settings,
        odd_settings_change_no_value,
        odd_settings_change_no_answer,
        citext_ignores_case_off_the_search_path,
        other_encodings_are_refused;
    Postgres with "its own server":
        the_hosts_schema_is_never_on_the_search_path;
}

/// URL options, each of which changes how the server writes values or reads statements.
const ODD: &str = "options=-cextra_float_digits=0+-cquote_all_identifiers=on+-cstandard_conforming_strings=off\
                   +-cDateStyle=German+-cTimeZone=Pacific/Chatham+-cbytea_output=escape";

fn add_row() -> serde_json::Value {
    insert("t", [series("id", [int(1)])], &[])
}

async fn defaults_see_the_databases_zone(db: Database) {
    db.set("timezone = 'Asia/Seoul'").await;
    db.set("datestyle = 'German'").await;
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY, at timestamp DEFAULT now() + '2 hours',
                         day text DEFAULT CAST(make_date(2027, 2, 1) AS text))",
    )
    .await;
    let host = Host::start(&db, &[]).await;
    Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id"])]})).await.ok(add_row()).await;
    let hours_ahead = "round(extract(epoch FROM at - (now() AT TIME ZONE 'Asia/Seoul')) / 3600)";
    assert_eq!(db.rows(&format!("SELECT {hours_ahead}, day FROM t")).await, ["2|01.02.2027"]);
}

async fn the_hosts_schema_is_never_on_the_search_path(_: Database) {
    let (_server, db) = Server::start_own(Kind::Postgres, Setup::ForTests, &[]).await;
    db.run(
        "CREATE ROLE tickhost SUPERUSER LOGIN; CREATE TABLE t (id bigint PRIMARY KEY);
         CREATE TABLE task (name text); INSERT INTO task VALUES ('the application''s')",
    )
    .await;
    db.after("INSERT ON t", "DELETE FROM task").await;
    let host = Host::spawn(&mut Host::command(&db.url.replace("postgres@", "tickhost@"), &[])).await;
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id"])]})).await;
    db.run("INSERT INTO tickhost.event (plugin, trigger, at, payload) VALUES ('mirror', 'calls', '2099-01-01Z', '{}')")
        .await;
    mirror.ok(add_row()).await;
    assert_eq!([db.count("public.task").await, db.count("tickhost.task").await], [0, 1]);
}

async fn the_applications_code_sees_its_own_planner_settings(db: Database) {
    let settings = "concat_ws(' ', current_setting('enable_seqscan'), current_setting('enable_sort'),
                    current_setting('enable_bitmapscan'))";
    db.run(&format!(
        "CREATE TABLE t (id bigint PRIMARY KEY, at timestamptz DEFAULT now()); CREATE TABLE seen (settings text);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
         AS $$ BEGIN INSERT INTO seen VALUES ({settings}); RETURN NULL; END $$;
         CREATE TRIGGER at_once AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();
         CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
         CREATE VIEW v AS SELECT id, at, {settings} AS settings FROM t"
    ))
    .await;
    let own = db.rows(&format!("SELECT {settings}")).await.remove(0);
    let host = Host::start(&db, &[]).await;
    let tables = [table("t", &["id"], &["id", "at"]), read_only("v", &["id"], &["id", "at", "settings"])];
    let due =
        mirror::deadline("v", "at", json!({"base": "t", "filter": [compare("settings", "Eq", &text(&own))]}), None);
    let mut manifest = json!({"tables": tables, "triggers": [due]});
    manifest["tables"][0]["delete"] = json!(false);
    Mirror::install(&host, manifest).await.ok(add_row()).await;
    assert_eq!(db.rows("SELECT * FROM seen").await, [&*own, &own]);
    eventually(1, async || mirror::delivered(&host).await.len()).await;
}

async fn odd_settings_change_no_value(mut db: Database) {
    db.url = db.url_with(ODD);
    types::values_come_back_as_they_went_in(db).await;
}

async fn odd_settings_change_no_answer(db: Database) {
    db.run(model::TABLE).await;
    let host = Host::spawn(&mut Host::command(&db.url_with(ODD), model::FLAGS)).await;
    model::check(&Mirror::install(&host, model::manifest()).await, 100).await;
}

async fn citext_ignores_case_off_the_search_path(db: Database) {
    db.run(
        "CREATE SCHEMA extensions; CREATE EXTENSION citext SCHEMA extensions;
         CREATE TABLE t (email extensions.citext PRIMARY KEY, n bigint); INSERT INTO t VALUES ('Bob', 0)",
    )
    .await;
    let host = Host::start(&db, &[]).await;
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["email"], &["email", "n"])]})).await;
    for term in [compare("email", "Eq", &text("BOB")), json!({"OneOf": {"column": "email", "values": [text("bob")]}})] {
        assert_eq!(mirror.ok(select("t", &["n"], json!({ "filter": [term] }))).await, json!([[int(0)]]));
    }
}

async fn other_encodings_are_refused(db: Database) {
    let name = db.rows("SELECT current_database()").await.remove(0);
    for encoding in ["LATIN1", "SQL_ASCII"] {
        db.run(&format!("CREATE DATABASE {name}_other TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'")).await;
        let refusal = Host::refusal(&mut Host::command(&db.url.replace(&name, &format!("{name}_other")), &[])).await;
        db.run(&format!("DROP DATABASE {name}_other WITH (FORCE)")).await;
        assert_contains(&refusal, &format!("its encoding is {encoding}"));
    }
}
