//! Tells operators what a run did. Standard output is discarded, so use these.

use std::fmt::Display;

use crate::bindings::wit::report::{self, Level};

/// Adds a detail to the run's log.
pub fn debug(message: impl Display) {
    report::log(Level::Debug, &message.to_string());
}

/// Adds a line to the run's log.
pub fn info(message: impl Display) {
    report::log(Level::Info, &message.to_string());
}

/// Adds a warning to the run's log.
pub fn warn(message: impl Display) {
    report::log(Level::Warn, &message.to_string());
}

/// Adds an error to the run's log. It does not fail the run.
pub fn error(message: impl Display) {
    report::log(Level::Error, &message.to_string());
}

/// Adds to a counter at the host's `/metrics`, if the run commits.
pub fn count(name: &str, amount: usize) {
    report::count(name, amount as u64);
}
