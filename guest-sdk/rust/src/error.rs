//! How a handler fails.

use std::{fmt, time::Duration};

use crate::bindings::{
    micros,
    wit::{handler, types},
};

/// A result whose error is a handler's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// A failure, and what is to become of the task. Nothing that the task did commits.
///
/// `?` turns any standard error into one that is retried.
///
/// A new project's `Cargo.toml` denies `unused_must_use`, so an error that is made and dropped does not compile:
///
/// ```compile_fail
/// #![deny(unused_must_use)]
/// tickhost_sdk::Error::dead("the price is negative");
/// ```
#[derive(Debug, Clone)]
#[must_use = "a task fails only if its handler returns the error"]
pub struct Error {
    outcome: handler::Outcome,
    message: String,
    constraint: Option<Constraint>,
    is_invalid: bool,
    pub(crate) task: Option<u32>,
}

/// The kinds of rule by which a database refuses a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Constraint {
    /// A primary key or unique index.
    Unique,
    /// A reference to another table.
    ForeignKey,
    /// `NOT NULL`.
    NotNull,
    /// `CHECK`.
    Check,
}

impl Error {
    fn new(outcome: handler::Outcome, message: impl fmt::Display) -> Self {
        Self { outcome, message: message.to_string(), constraint: None, is_invalid: false, task: None }
    }

    /// Uses up an attempt, and runs the task again after the trigger's backoff.
    pub fn retry(message: impl fmt::Display) -> Self {
        Self::new(handler::Outcome::Retry(None), message)
    }

    /// Uses up an attempt, and runs the task again after `delay`.
    pub fn retry_after(delay: Duration, message: impl fmt::Display) -> Self {
        Self::new(handler::Outcome::Retry(Some(micros(delay))), message)
    }

    /// Uses up no attempt, and runs the task again after `delay`, or a second if that is longer.
    pub fn snooze(delay: Duration, message: impl fmt::Display) -> Self {
        Self::new(handler::Outcome::Snooze(micros(delay)), message)
    }

    /// Makes the task dead at once: it is kept until someone retries or discards it.
    pub fn dead(message: impl fmt::Display) -> Self {
        Self::new(handler::Outcome::Dead, message)
    }

    /// Ends the task as failed.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self::new(handler::Outcome::Permanent, message)
    }

    /// The kind of constraint that a row violated, if that caused this error. The run cannot commit
    /// after a violation, so the handler can only choose how to fail.
    pub fn constraint(&self) -> Option<Constraint> {
        self.constraint
    }

    /// Whether the host refused the call as it stands, such as for a value that does not fit its column.
    pub fn is_invalid(&self) -> bool {
        self.is_invalid
    }

    pub(crate) fn from_host(error: types::Error) -> Self {
        match error {
            types::Error::Denied(message) | types::Error::Database(message) => Self::retry(message),
            types::Error::Invalid(message) => Self { is_invalid: true, ..Self::retry(message) },
            types::Error::Constraint(types::Violation { kind, message }) => {
                let constraint = match kind {
                    types::ConstraintKind::Unique => Constraint::Unique,
                    types::ConstraintKind::ForeignKey => Constraint::ForeignKey,
                    types::ConstraintKind::NotNull => Constraint::NotNull,
                    types::ConstraintKind::Check => Constraint::Check,
                };
                Self { constraint: Some(constraint), ..Self::retry(message) }
            }
        }
    }

    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub(crate) fn into_wit(self) -> handler::Failure {
        handler::Failure { task: self.task, outcome: self.outcome, message: self.message }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::retry(error)
    }
}
