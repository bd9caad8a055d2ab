//! The contract suite: the store's operations on every database, without the binary.
//!
//! A new database gets a test here, and is done when that passes. No other file of the suite names a database.
//! The suite is compiled into the library's unit tests, so that it can use the private modules:
//! `cargo test -p tickhost --lib contract`.

// The end-to-end tests use the rest of these files.
#[allow(dead_code)]
#[path = "../support/mysql.rs"]
mod mysql_server;
#[allow(dead_code)]
#[path = "../support/postgres.rs"]
mod postgres;
#[path = "../support/process.rs"]
mod process;

mod fixture;
mod suite;

mod admin;
mod backlog;
mod database;
mod enqueue;
mod history;
mod leases;
mod locks;
mod queries;
mod queues;
mod results;
mod retention;
mod schedules;
mod state;
mod tables;
mod tasks;
mod timers;
mod tokens;
mod triggers;

use std::io::Write;

use self::{
    fixture::Dialect,
    mysql_server::Flavour,
    postgres::{Server, URL_VARIABLE},
    suite::Case,
};
use crate::domain::data::value::Kind;

const ISO_TIME: &str = "%Y-%m-%dT%H:%M:%S%.6fZ";
const INTO_EVENT_VIEW: &str = "INSERT INTO tickhost.event (plugin, trigger, payload, at)
                               VALUES ({plugin}, {name}, {payload}, {at})";
const INTO_TIMER_VIEW: &str = "INSERT INTO tickhost.timer (plugin, trigger, key, payload, at)
                               VALUES ({plugin}, {name}, {key}, {payload}, {at})";
const FROM_TIMER_VIEW: &str = "DELETE FROM tickhost.timer WHERE plugin = {plugin} AND trigger = {name} AND key = {key}";

fn all_cases() -> Vec<Case> {
    let areas = [
        admin::cases(),
        backlog::cases(),
        database::cases(),
        enqueue::cases(),
        history::cases(),
        leases::cases(),
        locks::cases(),
        queries::cases(),
        queues::cases(),
        results::cases(),
        retention::cases(),
        schedules::cases(),
        state::cases(),
        tables::cases(),
        tasks::cases(),
        timers::cases(),
        tokens::cases(),
        triggers::cases(),
    ];
    areas.concat()
}

#[tokio::test(flavor = "multi_thread")]
async fn sqlite() {
    let dialect = Dialect {
        types: &[
            (Kind::Boolean, "BOOLEAN"),
            (Kind::Integer, "INTEGER"),
            (Kind::Float, "REAL"),
            (Kind::Decimal, "DECIMAL(12, 2)"),
            (Kind::Text, "TEXT"),
            (Kind::Bytes, "BLOB"),
            (Kind::Uuid, "UUID"),
            (Kind::Json, "JSON"),
            (Kind::Date, "DATE"),
            (Kind::Instant, "TIMESTAMP"),
            (Kind::Untyped, ""),
        ],
        time_literal: |at| format!("'{}'", at.format(ISO_TIME)),
        add_event: INTO_EVENT_VIEW,
        set_timer: INTO_TIMER_VIEW,
        cancel_timer: FROM_TIMER_VIEW,
        password_clause: None,
    };
    suite::run(all_cases(), None, dialect).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn postgresql() {
    let Some(server) = Server::find_or_start(&["fsync=off"]) else {
        return report_not_run(&format!("a PostgreSQL server's binaries, or a URL in {URL_VARIABLE}"));
    };
    let dialect = Dialect {
        types: &[
            (Kind::Boolean, "boolean"),
            (Kind::Integer, "bigint"),
            (Kind::Float, "double precision"),
            (Kind::Decimal, "numeric(12, 2)"),
            (Kind::Text, "text"),
            (Kind::Bytes, "bytea"),
            (Kind::Uuid, "uuid"),
            (Kind::Json, "jsonb"),
            (Kind::Date, "date"),
            (Kind::Instant, "timestamptz"),
        ],
        time_literal: |at| format!("timestamptz '{}'", at.format(ISO_TIME)),
        add_event: INTO_EVENT_VIEW,
        set_timer: INTO_TIMER_VIEW,
        cancel_timer: FROM_TIMER_VIEW,
        password_clause: Some("PASSWORD"),
    };
    suite::run(all_cases(), Some(server.url.as_str()), dialect).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn mysql() {
    mysql_or_mariadb(Flavour::MySql).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn mariadb() {
    mysql_or_mariadb(Flavour::MariaDb).await;
}

async fn mysql_or_mariadb(flavour: Flavour) {
    let Some(server) = mysql_server::Server::find_or_start(flavour, mysql_server::FOR_TESTS) else {
        return report_not_run(&flavour.need());
    };
    let dialect = Dialect {
        types: &[
            (Kind::Boolean, "bit(1)"),
            (Kind::Integer, "bigint"),
            (Kind::Float, "double"),
            (Kind::Decimal, "decimal(12, 2)"),
            (Kind::Text, "varchar(255)"),
            (Kind::Bytes, "blob"),
            (Kind::Uuid, "binary(16)"),
            (Kind::Json, "json"),
            (Kind::Date, "date"),
            (Kind::Instant, "datetime(6)"),
        ],
        time_literal: |at| format!("'{}'", at.format(ISO_TIME)),
        add_event: "CALL tickhost_add_event(NULL, {plugin}, {name}, {payload}, {at})",
        set_timer: "CALL tickhost_set_timer(NULL, {plugin}, {name}, {key}, {at}, {payload})",
        cancel_timer: "CALL tickhost_cancel_timer(NULL, {plugin}, {name}, {key})",
        password_clause: Some("IDENTIFIED BY"),
    };
    suite::run(all_cases(), Some(server.url.as_str()), dialect).await;
}

fn report_not_run(need: &str) {
    // The test harness would hide what a passing test prints with `eprintln!`.
    let _ = writeln!(std::io::stderr(), "NOT RUN: the contract suite that needs {need}.");
    let is_ci = std::env::var("CI").is_ok_and(|ci| ci == "true");
    assert!(!is_ci, "Under CI=true, that is a failure.");
}
