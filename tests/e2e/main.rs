//! End-to-end tests: the real binary and real components, on every database.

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
mod jobs;
mod leases;
mod limits;
mod merging;
mod migrations;
mod model;
mod mysql;
mod neighbours;
mod order;
mod orms;
mod outages;
mod outbox;
mod programs;
mod projects;
mod queries;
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
mod webhooks;

use std::{
    collections::BTreeSet,
    panic::AssertUnwindSafe,
    pin::Pin,
    process::ExitCode,
    sync::{Arc, OnceLock},
};

use futures_util::FutureExt;
use libtest_mimic::{Arguments, Failed, Trial};
use strum::VariantArray;
use support::{Database, Kind, Server, Setup, process};

/// A test that is given an empty database.
pub struct Test {
    name: &'static str,
    on: &'static [On],
    needs: Option<Need>,
    run: Body,
}

type Body = fn(Database) -> Pin<Box<dyn Future<Output = ()>>>;

/// A program on the path, or [`OWN_SERVER`].
type Need = &'static str;

/// The need of a test that starts a database server of its own.
const OWN_SERVER: Need = "its own server";

/// The databases that a test runs on.
#[derive(Clone, Copy, PartialEq)]
pub enum On {
    All,
    /// All of them, with tables as an ORM makes them.
    Orm,
    /// Those that several hosts can share.
    Servers,
    Sqlite,
    Postgres,
    /// MySQL and MariaDB.
    MySql,
}

impl Test {
    /// Whether the test runs on this database, with an ORM's tables or with the shipped ones.
    fn runs_on(&self, kind: Kind, orm: bool) -> bool {
        let is_among = |on: &On| match on {
            On::Orm => orm,
            _ if orm => false,
            On::All => true,
            On::Servers => kind != Kind::Sqlite,
            On::Sqlite => kind == Kind::Sqlite,
            On::Postgres => kind == Kind::Postgres,
            On::MySql => kind.flavour().is_some(),
        };
        self.on.iter().any(is_among)
    }

    /// Names what the test needs and this machine does not have.
    fn lacks(&self, kind: Kind) -> Option<String> {
        kind.lack().or_else(|| match self.needs? {
            OWN_SERVER => (!kind.is_installed()).then(|| format!("the binaries of a {kind:?} server")),
            program => process::on_path(program).is_none().then(|| format!("`{program}`")),
        })
    }
}

/// Lists a module's tests. The compiler reports one that is left out as dead code.
#[macro_export]
macro_rules! tests {
    ($($($on:ident)|+ $(with $need:literal)?: $($test:ident),+;)+) => {
        pub fn tests() -> Vec<$crate::Test> {
            let mut tests = Vec::new();
            $(
                let on = &[$($crate::On::$on),+];
                let needs = None$(.or(Some($need)))?;
                $(tests.push($crate::Test {
                    name: concat!(module_path!(), "::", stringify!($test)),
                    on,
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
        jobs::examples::tests,
        jobs::kinds::tests,
        jobs::management::tests,
        leases::tests,
        limits::tests,
        merging::tests,
        migrations::tests,
        model::tests,
        mysql::grants::tests,
        mysql::locks::tests,
        mysql::procedures::tests,
        mysql::servers::tests,
        mysql::tables::tests,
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
        queries::tests,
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
        webhooks::tests,
    ];
    modules.into_iter().flat_map(|tests| tests())
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    // Many tests spend their time waiting, such as for a lease to end.
    arguments.test_threads.get_or_insert(std::thread::available_parallelism().map_or(1, usize::from) + 1);
    let mut trials = Vec::new();
    let mut missing = BTreeSet::new();
    // Each server starts when a test first needs it.
    let servers = Vec::from_iter(Kind::VARIANTS.iter().map(|&kind| (kind, Arc::new(OnceLock::new()))));
    for test in all_tests() {
        for ((kind, server), orm) in itertools::iproduct!(servers.clone(), [false, true]) {
            if !test.runs_on(kind, orm) {
                continue;
            }
            let suffix = if orm { "_orm" } else { "" };
            let name = format!("{}::{kind}{suffix}", test.name.trim_start_matches("e2e::"));
            let trial = Trial::test(name, move || {
                run(test.run, server.get_or_init(|| Server::find_or_start(kind, Setup::ForTests)), orm)
            });
            // MariaDB has MySQL's code, so its tests run only with `--ignored`.
            let is_optional = kind == Kind::MariaDb;
            let lacks = test.lacks(kind).filter(|_| !is_optional);
            trials.push(trial.with_ignored_flag(is_optional || lacks.is_some()));
            missing.extend(lacks);
        }
    }

    // A larger set of cron cases, from outside the project, runs if its file is named.
    let vectors = Trial::test("cron::vectors", || run(|db| Box::pin(cron::vectors(db)), &Server::Sqlite, false));
    trials.push(vectors.with_ignored_flag(std::env::var_os(cron::VECTORS_VARIABLE).is_none()));

    // A module's tests wait for the same things. In a mixed order, one test works while another waits.
    fastrand::Rng::with_seed(1).shuffle(&mut trials);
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

fn run(test: Body, server: &Server, orm: bool) -> Result<(), Failed> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    runtime.block_on(async {
        let mut db = Database::create(server).await;
        db.orm = orm;
        let bounded = async { tokio::time::timeout(support::PATIENCE * 4, test(db.clone())).await.expect("it hangs") };
        let result = AssertUnwindSafe(bounded).catch_unwind().await;
        db.remove().await;
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
    Ok(())
}
