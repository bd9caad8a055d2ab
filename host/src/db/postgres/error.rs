//! Sorts PostgreSQL's errors by their SQLSTATE.

use std::error::Error as _;

use tokio_postgres::error::{DbError, Severity};

use crate::db::{Constraint, Error, error::unquoted};

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(from_server) = error.as_db_error() {
            return of_server(from_server);
        }
        let message = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
        Self::Unavailable(message)
    }
}

/// An error with all that the server has said, for a statement that has read no row.
pub fn whole(error: tokio_postgres::Error) -> Error {
    let message = error.as_db_error().map(|error| error.message().to_owned());
    Error::from(error).with_text(message)
}

fn of_server(error: &DbError) -> Error {
    let sqlstate = error.code().code();
    let message = error.message().to_owned();
    let is_raised = matches!(error.routine(), Some("exec_stmt_raise" | "exec_stmt_assert"));
    match sqlstate {
        // The server has ended the connection or refused it: a time-out, a shutdown, a wrong password.
        _ if error.parsed_severity() == Some(Severity::Fatal) => Error::Unavailable(message),
        _ if is_raised && !sqlstate.starts_with("40") => Error::Raised(message),
        "23505" => Error::Constraint(Constraint::Unique, message),
        // The second is `ON DELETE RESTRICT`, from PostgreSQL 18 on.
        "23503" | "23001" => Error::Constraint(Constraint::ForeignKey, message),
        "23502" => Error::Constraint(Constraint::NotNull, message),
        "23514" => Error::Constraint(Constraint::Check, message),
        // These quote the value at fault, which may be from a column that is not granted.
        _ if sqlstate.starts_with("22") => Error::Other(format!("{} (SQLSTATE {sqlstate})", unquoted(&message))),
        // Lock time-out, serialisation failure, deadlock.
        "55P03" | "40001" | "40P01" => Error::Conflict(message),
        // Only the detail says which of the application's objects depend on one that a migration drops.
        "2BP01" => Error::Other(format!("{message}: {}", error.detail().unwrap_or_default())),
        // Read-only after a failover.
        "25006" => Error::Unavailable(message),
        // Connections, resources, shutdown.
        _ if ["08", "53", "57P"].iter().any(|class| sqlstate.starts_with(class)) => Error::Unavailable(message),
        _ => Error::Other(message),
    }
}
