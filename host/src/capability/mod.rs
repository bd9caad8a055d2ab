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
mod http;
mod idempotency;
mod quota;
mod read;
mod rehearsal;
mod report;
mod session;
mod settings;
mod state;
mod stopwatch;
mod tasks;
mod time;
mod write;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

pub use quota::{Quota, Quotas};
pub use rehearsal::{Effects, Rehearsal};
pub use report::Report;
pub use session::{Interrupt, Run, Session, WAITING};

use crate::{
    bindings::wit,
    domain::{
        deployment::Deployment,
        id::{PluginId, TriggerId},
        origin::Origin,
        plugin_settings::Values,
        trigger::Source,
    },
    egress::Outlet,
    store::{
        data::{self, Schema},
        db::{self, Constraint},
    },
};

/// All that one version of a plugin can reach.
pub struct Reach {
    pub quota: Arc<Quota>,
    pub values: Values,
    pub outlet: Outlet,
    /// Those that the manifest declares, whether or not they are granted.
    pub origins: BTreeSet<Origin>,
    pub deployment: Deployment,
    pub plugin: PluginId,
    pub schema: Schema,
    pub triggers: HashMap<String, (TriggerId, Source)>,
}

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
    Refused(data::Error),
    Interrupted(Interrupt),
}

impl<E: Into<data::Error>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Refused(error.into())
    }
}

impl From<Interrupt> for Fault {
    fn from(interrupt: Interrupt) -> Self {
        Self::Interrupted(interrupt)
    }
}

impl Capabilities {
    /// Hides the plugin's secrets in text that is on its way to a record or a log.
    pub fn mask(&self, text: String) -> String {
        match &self.session {
            Some(session) => session.reach.values.mask(text),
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
            // A call after the one that doomed the run gets the same answer.
            Err(Fault::Interrupted(Interrupt::Database(error))) if self.doomed_by().is_some() => error.into(),
            Err(Fault::Interrupted(interrupt)) => return Err(interrupt.into()),
            Err(Fault::Refused(error)) => error,
        };
        Ok(Err(match error {
            data::Error::Denied(message) => Error::Denied(message),
            data::Error::Waiting(reason) => return Err(Interrupt::Waiting(reason).into()),
            data::Error::Invalid(_) | data::Error::NeedsAdmin(_) | data::Error::Unprivileged { .. } => {
                Error::Invalid(error.to_string())
            }
            data::Error::Database(error) if error.is_transient() => return Err(Interrupt::Database(error).into()),
            data::Error::Database(error) => {
                let error = self.doom(error);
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
