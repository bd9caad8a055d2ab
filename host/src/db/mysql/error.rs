//! Sorts the server's errors by their number.

use sqlx::mysql::MySqlDatabaseError;

use crate::db::{Constraint, Error, error::unquoted};

pub fn sort(error: sqlx::Error) -> Error {
    let Some(error) = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>()) else {
        return Error::Unavailable(error.to_string());
    };
    let message = error.message().to_owned();
    match error.number() {
        // The message starts with the value, which may be from a column that is not granted.
        1062 | 1586 => {
            let index = message.rsplit_once(" for key ").map_or("", |(_, index)| index);
            Error::Constraint(Constraint::Unique, format!("Duplicate entry for key {index}"))
        }
        1216 | 1217 | 1451 | 1452 => Error::Constraint(Constraint::ForeignKey, message),
        1048 | 1364 => Error::Constraint(Constraint::NotNull, message),
        3819 | 4025 => Error::Constraint(Constraint::Check, message),
        // Lock time-out, deadlock, `NOWAIT`.
        1205 | 1213 | 3572 => Error::Conflict(message),
        // `SIGNAL`.
        1643 | 1644 => Error::Raised(message),
        // Refused or ended connections, a full disk, and a server that is read-only after a failover.
        1021 | 1040 | 1044 | 1045 | 1049 | 1053 | 1114 | 1203 | 1226 | 1290 | 1317 | 1792 | 1836 | 1927 | 4031 => {
            Error::Unavailable(message)
        }
        // These name only a column, a table or a privilege.
        1054 | 1142 | 1143 | 1146 | 1264 | 1265 | 1267 | 1370 | 1406 => Error::Other(message),
        number => Error::Other(format!("{} (error {number})", unquoted(&message))),
    }
}
