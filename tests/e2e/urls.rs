//! Each option of a PostgreSQL URL is honoured or refused.

use serde_json::json;

use crate::{
    mirror::{Mirror, insert, int, series, table},
    support::{Database, Host, host::assert_contains, process},
};

crate::tests! {
    Postgres:
        prismas_schema_chooses_the_tables,
        an_unsupported_option_is_refused_by_name,
        the_first_host_that_suits_is_used;
}

async fn prismas_schema_chooses_the_tables(db: Database) {
    db.run(
        "CREATE TABLE t (id bigint PRIMARY KEY); CREATE SCHEMA staging; CREATE TABLE staging.t (id bigint PRIMARY KEY)",
    )
    .await;
    let host = Host::spawn(&mut Host::command(&db.url_with("schema=staging&application_name=jobs"), &[])).await;
    let mirror = Mirror::install(&host, json!({"tables": [table("t", &["id"], &["id"])]})).await;
    mirror.ok(insert("t", [series("id", [int(1)])], &[])).await;
    assert_eq!([db.count("public.t").await, db.count("staging.t").await], [0, 1]);
    assert!(db.count(&db.connections("application_name LIKE 'jobs %'")).await > 0);
}

async fn an_unsupported_option_is_refused_by_name(db: Database) {
    for name in ["require_auth", "connection_limit", "sslmode"] {
        let refusal = Host::refusal(&mut Host::command(&db.url_with(&format!("{name}=hush")), &[])).await;
        assert_contains(&refusal, &format!("`{name}`"));
        assert!(!refusal.to_string().contains("hush"), "{refusal}");
    }
    assert_contains(&Host::refusal(Host::command(&db.url, &[]).env("PGSERVICE", "other")).await, "PGSERVICE");
}

async fn the_first_host_that_suits_is_used(db: Database) {
    let url = db.url_with("target_session_attrs=read-write");
    let behind_a_dead_one = url.replacen('@', &format!("@127.0.0.1:{},", process::free_port()), 1);
    Host::spawn(&mut Host::command(&behind_a_dead_one, &[])).await.kill().await;

    db.set("default_transaction_read_only = on").await;
    assert_contains(&Host::refusal(&mut Host::command(&url, &[])).await, "does not allow writes");
}
