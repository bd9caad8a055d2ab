//! Runs each case on a database of its own, and names those that fail.

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, Location},
    time::Duration,
};

use futures_util::{FutureExt, future::LocalBoxFuture};
use tokio::time::timeout;

use super::fixture::{Dialect, Fixture};
use crate::db::{Db, Options, migration, scratch};

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub type Result<T = ()> = std::result::Result<T, CaseError>;

/// An error that a case did not expect, with the place of the `?` that passed it on.
pub struct CaseError(String);

impl<E: Display> From<E> for CaseError {
    #[track_caller]
    fn from(error: E) -> Self {
        Self(format!("{}: {error}", Location::caller()))
    }
}

type Body = fn(Fixture) -> LocalBoxFuture<'static, Result>;

#[derive(Clone)]
pub struct Case {
    name: String,
    body: Body,
    needs_shared: bool,
    locks_first: bool,
}

/// Lists cases by their functions. The compiler reports one that is left out as dead code.
macro_rules! case_list {
    ($($case:ident),+ $(,)?) => {
        vec![$($crate::contract::suite::Case::new(
            concat!(module_path!(), "::", stringify!($case)),
            |fixture| Box::pin($case(fixture)),
        )),+]
    };
}
pub(super) use case_list;

impl Case {
    pub fn new(path: &str, body: Body) -> Self {
        let name = path.trim_start_matches("tickhost::contract::").to_owned();
        Self { name, body, needs_shared: false, locks_first: false }
    }

    /// Keeps the case to databases that several hosts may use, where two transactions can write at once.
    pub fn only_if_shared(self) -> Self {
        Self { needs_shared: true, ..self }
    }

    /// Runs the case with writes that lock their rows first. Only a shared database has such locks.
    pub fn locking_first(self) -> Self {
        let name = format!("{} (locking first)", self.name);
        Self { name, locks_first: true, ..self.only_if_shared() }
    }

    async fn run(&self, server: Option<&str>, dialect: Dialect) -> Result {
        let scratch = scratch::create(server).await?;
        let attempt = AssertUnwindSafe(self.run_at(scratch.url(), dialect)).catch_unwind();
        let ended = timeout(TIME_LIMIT, attempt).await;
        scratch.remove().await?;
        match ended {
            Ok(Ok(result)) => result,
            Ok(Err(_)) => Err(CaseError("it panicked, as printed above".into())),
            Err(_) => Err(CaseError(format!("it took longer than {TIME_LIMIT:?}"))),
        }
    }

    async fn run_at(&self, url: &str, dialect: Dialect) -> Result {
        let options = Options { connections: 4, locks_first: self.locks_first, ..Options::default() };
        let db = Db::open(url, options).await?;
        if db.is_shared() || !self.needs_shared {
            migration::run(&db, false).await?;
            (self.body)(Fixture { db: db.clone(), url: url.to_owned(), dialect }).await?;
        }
        db.close().await;
        Ok(())
    }
}

/// Runs the cases on the server that the URL names, or else in temporary files.
/// `TICKHOST_TEST_CASES` may have a part of the names of those to run.
pub async fn run(cases: Vec<Case>, server: Option<&str>, dialect: Dialect) {
    let mut failed = Vec::new();
    let wanted = std::env::var("TICKHOST_TEST_CASES").unwrap_or_default();
    for case in cases.iter().filter(|case| case.name.contains(&wanted)) {
        if let Err(CaseError(cause)) = case.run(server, dialect).await {
            eprintln!("FAILED {}: {cause}", case.name);
            failed.push(case.name.as_str());
        }
    }
    assert!(failed.is_empty(), "{} of {} cases failed:\n{}", failed.len(), cases.len(), failed.join("\n"));
}
