//! Database errors, sorted by what the caller should do about them.

use crate::domain::Invalid;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// Another transaction was in the way.
    #[error("lock conflict: {0}")]
    Conflict(String),
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// The file that the host has open is no longer the one at its path.
    #[error("the database's file has been replaced or deleted: restart the host")]
    Replaced,
    #[error("the host's runs together have used up their memory")]
    MemoryExhausted,
    #[error("{1}")]
    Constraint(Constraint, String),
    /// An error that the application's own code in the database has raised. Its text may hold any value.
    #[error("a trigger or function of the application's refused the statement")]
    Raised(String),
    #[error("{0}")]
    Other(String),
}

#[derive(Debug, Clone, Copy)]
pub enum Constraint {
    Unique,
    ForeignKey,
    NotNull,
    Check,
}

impl Error {
    /// Whether the same work may well succeed if it is simply tried again.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::Unavailable(_) | Self::Replaced | Self::MemoryExhausted)
    }

    /// Gives an error of no particular kind the database's own text, in place of one that may have been cut.
    pub(super) fn with_text(self, text: Option<String>) -> Self {
        match (self, text) {
            (Self::Other(_), Some(text)) => Self::Other(text),
            (other, _) => other,
        }
    }
}

/// A message up to where it may start to show a value.
pub(super) fn unquoted(message: &str) -> &str {
    let may_start_value = |c: char| c.is_ascii_digit() || "\"'«»„“:(".contains(c);
    message.split(may_start_value).next().unwrap_or_default().trim_end()
}

/// Why the host cannot start on a database.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The URL or the database does not suit. The message says what to do.
    #[error(transparent)]
    Refused(#[from] Invalid),
    #[error(transparent)]
    Database(#[from] Error),
}
