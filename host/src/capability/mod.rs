//! What a guest can do: the host's side of each WIT import.

/// Runs an import's body, in which `?` works, and sorts its result for the guest.
macro_rules! answer {
    ($capabilities:expr, |$session:ident| $body:expr) => {{
        let $session = $capabilities.session()?;
        let result: Result<_, $crate::capability::Fault> = async { $body }.await;
        $session.answer(result)
    }};
}

mod counts;
mod dry_run;
mod http;
mod idempotency;
mod quota;
mod read;
mod report;
mod session;
mod settings;
mod state;
mod tasks;
mod time;
mod write;

pub use self::{
    dry_run::{DryRunState, Effects},
    report::Report,
    session::Session,
};
use crate::{bindings::wit, db, db::Constraint, run::Abort, tables};

/// The state behind a guest's imports.
#[derive(Default)]
pub struct Capabilities {
    /// Empty while the guest describes itself.
    pub session: Option<Session>,
    pub report: Report,
}

/// An import's result: a trap that ends the run, or else an answer for the guest.
type Answer<T> = wasmtime::Result<Result<T, wit::types::Error>>;

/// Why an import did not succeed.
enum Fault {
    Refused(tables::Error),
    Aborted(Abort),
}

impl<E: Into<tables::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

impl From<Abort> for Fault {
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
        self.session
            .as_mut()
            .ok_or_else(|| wasmtime::format_err!("`describe` may call no import but `time` and `report`"))
    }
}

impl Session {
    /// Sorts a result into what the guest is told and what ends its run.
    fn answer<T>(&mut self, result: Result<T, Fault>) -> Answer<T> {
        use wit::types::{ConstraintKind, Error, Violation};
        let error = match result {
            Ok(value) => return Ok(Ok(value)),
            // A call after the one that failed gets the same answer.
            Err(Fault::Aborted(Abort::Database(error))) if self.tx.error().is_some() => error.into(),
            Err(Fault::Aborted(abort)) => return Err(abort.into()),
            Err(Fault::Refused(error)) => error,
        };
        Ok(Err(match error {
            tables::Error::Denied(message) => Error::Denied(message),
            tables::Error::Waiting(reason) => return Err(Abort::Waiting(reason).into()),
            tables::Error::Invalid(_) | tables::Error::NeedsAdmin(_) | tables::Error::Unprivileged { .. } => {
                Error::Invalid(error.to_string())
            }
            tables::Error::Database(error) if error.is_transient() => return Err(Abort::Database(error).into()),
            tables::Error::Database(error) => {
                let error = self.tx.fail(error);
                let db::Error::Constraint(constraint, message) = error else {
                    return Ok(Err(Error::Database(error.to_string())));
                };
                let kind = match constraint {
                    Constraint::Unique => ConstraintKind::Unique,
                    Constraint::ForeignKey => ConstraintKind::ForeignKey,
                    Constraint::NotNull => ConstraintKind::NotNull,
                    Constraint::Check => ConstraintKind::Check,
                };
                Error::Constraint(Violation { kind, message })
            }
        }))
    }
}

impl wit::types::Host for Capabilities {}
impl wit::query::Host for Capabilities {}
impl wit::manifest::Host for Capabilities {}
impl wit::handler::Host for Capabilities {}
