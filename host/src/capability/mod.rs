//! What a guest can do: the host's side of each WIT import.

/// Runs an import's body, in which `?` works, and sorts its result for the guest.
macro_rules! answer {
    ($capabilities:expr, |$session:ident| $body:expr) => {{
        let $session = $capabilities.session()?;
        let result: Result<_, $crate::capability::ImportError> = async { $body }.await;
        $session.answer(result)
    }};
}

mod dry_run;
mod http;
mod idempotency;
mod quota;
mod read;
mod report;
mod row_counts;
mod session;
mod settings;
mod sql;
mod state;
mod tasks;
mod time;
mod write;

pub use self::{
    dry_run::{DryRunState, Effects},
    report::Report,
    session::Session,
};
use crate::{bindings::wit, db, db::Constraint, domain::plugin::query::Query, run::Abort, tables};

/// The state behind a guest's imports.
#[derive(Default)]
pub struct Capabilities {
    /// The run's session, which is missing while the guest describes itself.
    pub session: Option<Session>,
    pub report: Report,
    /// The queries that the guest has declared while it describes itself.
    pub queries: Vec<Query>,
}

/// An import's result: a trap that ends the run, or else an answer for the guest.
type Answer<T> = wasmtime::Result<Result<T, wit::types::Error>>;

/// Why an import did not succeed.
enum ImportError {
    /// The call has failed. The guest is usually told, and may carry on.
    Refused(tables::Error),
    /// The run cannot go on.
    Aborted(Abort),
}

impl<E: Into<tables::Error>> From<E> for ImportError {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

impl From<Abort> for ImportError {
    fn from(abort: Abort) -> Self {
        Self::Aborted(abort)
    }
}

impl Capabilities {
    /// Hides the plugin's secrets in text that is on its way to a record or a log.
    pub fn mask(&self, text: String) -> String {
        match &self.session {
            Some(session) => session.tx.plugin.values.mask(text),
            None => text,
        }
    }

    fn session(&mut self) -> wasmtime::Result<&mut Session> {
        self.session.as_mut().ok_or_else(|| {
            wasmtime::format_err!("`describe` may call no import but `time` and `report`, and may declare queries")
        })
    }
}

impl Session {
    /// Sorts a result into what the guest is told and what ends its run.
    fn answer<T>(&mut self, result: Result<T, ImportError>) -> Answer<T> {
        let error = match result {
            Ok(value) => return Ok(Ok(value)),
            // A call after the one that failed gets the same answer.
            Err(ImportError::Aborted(Abort::Database(error))) if self.tx.error().is_some() => error.into(),
            Err(ImportError::Aborted(abort)) => return Err(abort.into()),
            Err(ImportError::Refused(error)) => error,
        };
        let for_guest = match error {
            tables::Error::Waiting(reason) => return Err(Abort::Waiting(reason).into()),
            tables::Error::Database(error) if error.is_transient() => return Err(Abort::Database(error).into()),
            tables::Error::Database(error) => guest_error(self.tx.fail(error)),
            tables::Error::Denied(message) => wit::types::Error::Denied(message),
            tables::Error::Invalid(_) | tables::Error::NeedsAdmin(_) | tables::Error::Unprivileged { .. } => {
                wit::types::Error::Invalid(error.to_string())
            }
        };
        Ok(Err(for_guest))
    }
}

/// A database's error as the guest is told it.
fn guest_error(error: db::Error) -> wit::types::Error {
    use wit::types::{ConstraintKind, Error, Violation};
    let db::Error::Constraint(constraint, message) = error else {
        return Error::Database(error.to_string());
    };
    let kind = match constraint {
        Constraint::Unique => ConstraintKind::Unique,
        Constraint::ForeignKey => ConstraintKind::ForeignKey,
        Constraint::NotNull => ConstraintKind::NotNull,
        Constraint::Check => ConstraintKind::Check,
    };
    Error::Constraint(Violation { kind, message })
}

impl wit::types::Host for Capabilities {}
impl wit::query::Host for Capabilities {}
impl wit::manifest::Host for Capabilities {}
impl wit::handler::Host for Capabilities {}
