//! End-to-end tests: the real binary and real components, on SQLite and PostgreSQL.

#[path = "../faults/mod.rs"]
mod harness;
#[path = "../support/mod.rs"]
mod support;

mod browser;
mod cli;
mod mirror;
mod rig;

mod api;
mod auctions;
mod cache;
mod calendar;
mod call_app;
mod checkpoints;
mod clocks;
mod commands;
mod connections;
mod console;
mod cron;
mod crowds;
mod deadlines;
mod doctor;
mod dry_runs;
mod durability;
mod engine;
mod fairness;
mod faults;
mod formats;
mod functions;
mod grants;
mod health;
mod holds;
mod http;
mod intake;
mod inventory;
mod leases;
mod limits;
mod merging;
mod migrations;
mod model;
mod neighbours;
mod order;
mod orms;
mod outages;
mod outbox;
mod programs;
mod projects;
mod queues;
mod removal;
mod retention;
mod roles;
mod sandbox;
mod scenarios;
mod schedules;
mod search;
mod secrets;
mod sessions;
mod settlement;
mod sql_intake;
mod teams;
mod telemetry;
mod timers;
mod times;
mod tools;
mod types;
mod uploads;
mod urls;
mod versions;

use std::{collections::BTreeSet, panic::AssertUnwindSafe, pin::Pin, process::ExitCode};

use futures_util::FutureExt;
use libtest_mimic::{Arguments, Failed, Trial};
use support::{Database, Engine, postgres};

/// A test that is given an empty database.
pub struct Test {
    name: &'static str,
    on: On,
    /// A program that the test needs on the path.
    needs: Option<&'static str>,
    run: Body,
}

type Body = fn(Database) -> Pin<Box<dyn Future<Output = ()>>>;

/// The databases that a test runs on.
#[derive(Clone, Copy, PartialEq)]
pub enum On {
    /// Both databases, with the shipped tables and with an ORM's.
    Every,
    Both,
    Sqlite,
    Postgres,
}

impl Test {
    /// Whether the test runs on this database, with an ORM's tables or with the shipped ones.
    fn runs_on(&self, database: On, orm: bool) -> bool {
        match self.on {
            On::Every => true,
            On::Both => !orm,
            On::Sqlite | On::Postgres => self.on == database && !orm,
        }
    }

    /// Names what the test needs and this machine does not have.
    fn lacks(&self, engine: Option<&Engine>) -> Option<String> {
        if engine.is_none() {
            return Some(format!("a PostgreSQL server's binaries, or a URL in {}", postgres::URL_VARIABLE));
        }
        let program = self.needs?;
        postgres::on_path(program).is_none().then(|| format!("`{program}`"))
    }
}

/// Lists a module's tests. The compiler reports one that is left out as dead code.
#[macro_export]
macro_rules! tests {
    ($($on:ident $(with $program:literal)?: $($test:ident),+;)+) => {
        pub fn tests() -> Vec<$crate::Test> {
            let mut tests = Vec::new();
            $(
                let needs = None$(.or(Some($program)))?;
                $(tests.push($crate::Test {
                    name: concat!(module_path!(), "::", stringify!($test)),
                    on: $crate::On::$on,
                    needs,
                    run: |db| Box::pin($test(db)),
                });)+
            )+
            tests
        }
    };
}

fn all_tests() -> impl Iterator<Item = Test> {
    let modules = [
        api::tests,
        auctions::tests,
        calendar::tests,
        cache::tests,
        call_app::tests,
        checkpoints::tests,
        clocks::tests,
        commands::tests,
        connections::tests,
        console::tests,
        cron::tests,
        crowds::tests,
        deadlines::tests,
        doctor::tests,
        dry_runs::tests,
        durability::tests,
        engine::tests,
        fairness::tests,
        faults::tests,
        formats::tests,
        functions::tests,
        grants::tests,
        health::tests,
        holds::tests,
        http::tests,
        intake::tests,
        inventory::tests,
        leases::tests,
        limits::tests,
        merging::tests,
        migrations::tests,
        model::tests,
        neighbours::tests,
        order::tests,
        orms::tests,
        outages::tests,
        outbox::tests,
        removal::tests,
        retention::tests,
        roles::tests,
        programs::tests,
        projects::tests,
        queues::tests,
        sandbox::tests,
        scenarios::tests,
        schedules::tests,
        search::tests,
        secrets::tests,
        sessions::tests,
        settlement::tests,
        sql_intake::tests,
        teams::tests,
        telemetry::tests,
        timers::tests,
        times::tests,
        tools::tests,
        types::tests,
        uploads::tests,
        urls::tests,
        versions::tests,
    ];
    modules.into_iter().flat_map(|tests| tests())
}

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    let server = postgres::Server::find_or_start(&["fsync=off"]);

    let mut trials = Vec::new();
    let mut missing = BTreeSet::new();
    for test in all_tests() {
        let postgres = server.as_ref().map(|server| Engine::Postgres(server.url.clone()));
        let variants = [(On::Sqlite, "sqlite", Some(Engine::Sqlite)), (On::Postgres, "postgres", postgres)];
        for ((on, label, engine), orm) in itertools::iproduct!(variants, [false, true]) {
            if !test.runs_on(on, orm) {
                continue;
            }
            let lacks = test.lacks(engine.as_ref());
            let suffix = if orm { "_orm" } else { "" };
            let name = format!("{}::{label}{suffix}", test.name.trim_start_matches("e2e::"));
            let trial = Trial::test(name, move || run(test.run, engine, orm));
            trials.push(trial.with_ignored_flag(lacks.is_some()));
            missing.extend(lacks);
        }
    }

    // A larger set of cron cases, from outside the project, runs if its file is named.
    let vectors = Trial::test("cron::vectors", || run(|db| Box::pin(cron::vectors(db)), Some(Engine::Sqlite), false));
    trials.push(vectors.with_ignored_flag(std::env::var_os(cron::VECTORS_VARIABLE).is_none()));

    let conclusion = libtest_mimic::run(&arguments, trials);
    for lack in &missing {
        eprintln!("NOT RUN: the tests that need {lack}.");
    }
    if !missing.is_empty() && std::env::var("CI").is_ok_and(|ci| ci == "true") {
        eprintln!("Under CI=true, that is a failure.");
        return ExitCode::FAILURE;
    }
    conclusion.exit_code()
}

fn run(test: Body, engine: Option<Engine>, orm: bool) -> Result<(), Failed> {
    let engine = engine.ok_or("there is no PostgreSQL")?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(async {
        let mut db = Database::create(&engine).await;
        db.orm = orm;
        let bounded = async { tokio::time::timeout(support::PATIENCE * 10, test(db.clone())).await.expect("it hangs") };
        let result = AssertUnwindSafe(bounded).catch_unwind().await;
        db.remove().await;
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
    Ok(())
}
