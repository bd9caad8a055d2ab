//! Sorts SQLite's errors by their result code.

use sqlx::error::ErrorKind;

use crate::db::{Constraint, Error, OpenError, error::unquoted};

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
        let code = database.code().unwrap_or_default();
        let message = database.message().to_owned();
        match database.kind() {
            ErrorKind::UniqueViolation => Self::Constraint(Constraint::Unique, message),
            ErrorKind::ForeignKeyViolation => Self::Constraint(Constraint::ForeignKey, message),
            ErrorKind::NotNullViolation => Self::Constraint(Constraint::NotNull, message),
            ErrorKind::CheckViolation => Self::Constraint(Constraint::Check, message),
            _ => of_code(&code, message),
        }
    }
}

/// An error with all that SQLite has said, for a statement that has read no row.
pub fn whole(error: sqlx::Error) -> Error {
    let message = error.as_database_error().map(|error| error.message().to_owned());
    Error::from(error).with_text(message)
}

fn of_code(extended_code: &str, message: String) -> Error {
    use rusqlite::ffi::{
        SQLITE_BUSY, SQLITE_CANTOPEN, SQLITE_CONSTRAINT_TRIGGER, SQLITE_FULL, SQLITE_IOERR, SQLITE_LOCKED, SQLITE_NOMEM,
    };
    let primary_code = extended_code.parse::<i32>().unwrap_or_default() & 0xff;
    match primary_code {
        SQLITE_BUSY | SQLITE_LOCKED => Error::Conflict(message),
        SQLITE_IOERR | SQLITE_FULL | SQLITE_CANTOPEN => Error::Unavailable(message),
        SQLITE_NOMEM => Error::MemoryExhausted,
        // `ON DELETE RESTRICT` has the code of an SQL trigger's refusal.
        _ if message == "FOREIGN KEY constraint failed" => Error::Constraint(Constraint::ForeignKey, message),
        _ if extended_code == SQLITE_CONSTRAINT_TRIGGER.to_string() => Error::Raised(message),
        // SQLite quotes the value at fault, which may be from a column that is not granted.
        _ if message.contains(['\'', '"']) => Error::Other(unquoted(&message).to_owned()),
        _ => Error::Other(message),
    }
}

impl From<sqlx::Error> for OpenError {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error.into())
    }
}
