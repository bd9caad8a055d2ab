//! Database errors, sorted by what the caller should do about them.

use std::path::PathBuf;

use sqlx::error::ErrorKind;

use crate::domain::Invalid;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// Another transaction was in the way.
    #[error("lock conflict: {0}")]
    Conflict(String),
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    /// The SQLite file that the host has open is no longer the one at its path.
    #[error("the database's file has been replaced or deleted: restart the host")]
    Replaced,
    #[error("the host's runs together have used up their memory")]
    Crowded,
    #[error("{1}")]
    Constraint(Constraint, String),
    /// The application's own code in the database has raised it, and its text may hold any value.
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
        matches!(self, Self::Conflict(_) | Self::Unavailable(_) | Self::Replaced | Self::Crowded)
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{Database, Io, PoolClosed, PoolTimedOut, Protocol, Tls, WorkerCrashed};
        let database = match error {
            Database(database) => database,
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | WorkerCrashed => {
                return Self::Unavailable(error.to_string());
            }
            other => return Self::Other(other.to_string()),
        };
        let (code, message) = (database.code().unwrap_or_default(), database.message().to_owned());
        match database.kind() {
            ErrorKind::UniqueViolation => Self::Constraint(Constraint::Unique, message),
            ErrorKind::ForeignKeyViolation => Self::Constraint(Constraint::ForeignKey, message),
            ErrorKind::NotNullViolation => Self::Constraint(Constraint::NotNull, message),
            ErrorKind::CheckViolation => Self::Constraint(Constraint::Check, message),
            _ => of_sqlite(&code, message),
        }
    }
}

fn of_sqlite(extended_code: &str, message: String) -> Error {
    use rusqlite::ffi::{
        SQLITE_BUSY, SQLITE_CANTOPEN, SQLITE_CONSTRAINT_TRIGGER, SQLITE_FULL, SQLITE_IOERR, SQLITE_LOCKED,
    };
    match extended_code.parse::<i32>().unwrap_or_default() & 0xff {
        SQLITE_BUSY | SQLITE_LOCKED => Error::Conflict(message),
        SQLITE_IOERR | SQLITE_FULL | SQLITE_CANTOPEN => Error::Unavailable(message),
        // `ON DELETE RESTRICT` has the code of a trigger's refusal.
        _ if message == "FOREIGN KEY constraint failed" => Error::Constraint(Constraint::ForeignKey, message),
        _ if extended_code == SQLITE_CONSTRAINT_TRIGGER.to_string() => Error::Raised(message),
        // SQLite quotes the value at fault, which may be from a column that is not granted.
        _ if message.contains(['\'', '"']) => Error::Other(unquoted(&message).to_owned()),
        _ => Error::Other(message),
    }
}

/// A message up to where it may start to show a value.
pub(super) fn unquoted(message: &str) -> &str {
    message.split(|c: char| c.is_ascii_digit() || "\"'«»„“:(".contains(c)).next().unwrap_or_default().trim_end()
}

/// Why the host cannot start on a database.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("the database URL must start with sqlite:// or postgres://")]
    Scheme,
    #[error("an in-memory SQLite database would lose every task: name a file")]
    InMemory,
    #[error("another host has {0} open: SQLite serves one host, PostgreSQL any number")]
    InUse(PathBuf),
    #[error("cannot lock {0}: {1}")]
    Lock(PathBuf, std::io::Error),
    #[error("it must be a postgres:// URL: without one, scenarios use SQLite")]
    NotPostgres,
    #[error("the URL leads to `{0}` whichever database it names: connect to the server itself")]
    Misled(String),
    #[error("PostgreSQL 14 or later is needed")]
    TooOld,
    #[error("its encoding is {0}, which cannot hold all that events and plugins may say: Tickhost needs UTF8")]
    Encoding(String),
    #[error(
        "the publication {0} would publish the host's new tables, and a subscriber that lacks them halts: have it publish only the application's tables, or start with --accept-publication and give each subscriber the host's tables"
    )]
    Publication(String),
    #[error(
        "it has only a part of Tickhost's data: `{0}` has rows, but the teams or the list of migrations are missing. Restore all of the host's tables, or empty them all"
    )]
    Partial(String),
    #[error(transparent)]
    Url(#[from] Invalid),
    #[error(
        "the role may not create the schema `tickhost`: have an admin run CREATE SCHEMA tickhost AUTHORIZATION the role"
    )]
    NoSchema,
    #[error(
        "its Tickhost tables have format {0}, which is newer than this release: run the release that last used it, or a later one"
    )]
    Newer(u64),
    #[error(transparent)]
    Database(#[from] Error),
}

impl From<sqlx::Error> for OpenError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.into())
    }
}
