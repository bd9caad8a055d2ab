//! Sorts the server's errors by their number.

use sqlx::mysql::MySqlDatabaseError;

use crate::db::{Constraint, Error, error::unquoted};

pub const LOCK_TIMEOUT: u16 = 1205;
pub const NO_WAIT: u16 = 3572;
pub const OVERFLOW: u16 = 1690;
/// MariaDB says this where an insert would have to wait for another that is taking ids.
pub const NO_ID: u16 = 1467;
pub const NOT_PREPARABLE: u16 = 1295;
const DEADLOCK: u16 = 1213;

const DENIAL: &str = "a privilege is missing";

/// Whether the server has refused a statement for lack of a privilege.
pub fn is_denial(error: &Error) -> bool {
    matches!(error, Error::Other(message) if message.starts_with(DENIAL))
}

pub fn number(error: &sqlx::Error) -> Option<u16> {
    Some(error.as_database_error()?.try_downcast_ref::<MySqlDatabaseError>()?.number())
}

/// An error with all that the server has said, for a statement that has read no row.
pub fn whole(error: sqlx::Error) -> Error {
    let message = error.as_database_error().map(|error| error.message().to_owned());
    sort(error).with_text(message)
}

pub fn sort(error: sqlx::Error) -> Error {
    let Some(error) = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>()) else {
        return Error::Unavailable(error.to_string());
    };
    // MariaDB names the table of an update that has a join so.
    let message = error.message().replace("``.`(temporary)`.", "");
    match error.number() {
        // The message starts with the value, which may be from a column that is not granted.
        1062 | 1586 => {
            let index = message.rsplit_once(" for key ").map_or("", |(_, index)| index);
            Error::Constraint(Constraint::Unique, format!("Duplicate entry for key {index}"))
        }
        1216 | 1217 | 1451 | 1452 => Error::Constraint(Constraint::ForeignKey, message),
        1048 | 1364 => Error::Constraint(Constraint::NotNull, message),
        3819 | 4025 => Error::Constraint(Constraint::Check, message.replace("CONSTRAINT", "Check constraint")),
        LOCK_TIMEOUT | NO_WAIT | NO_ID | DEADLOCK => Error::Conflict(message),
        // `SIGNAL`.
        1643 | 1644 => Error::Raised(message),
        // Refused or ended connections, a full disk, and a server that is read-only after a failover.
        1021 | 1040 | 1045 | 1049 | 1053 | 1114 | 1203 | 1226 | 1290 | 1317 | 1792 | 1836 | 1927 | 4031 => {
            Error::Unavailable(message)
        }
        1044 | 1142 | 1143 | 1370 => Error::Other(format!("{DENIAL}: {message}")),
        // These name only a column or a table.
        1054 | 1146 | 1264 | 1265 | 1406 => Error::Other(message),
        // See `codec::with_collation`.
        number if matches!(number, 1267 | 1977) || number == OVERFLOW && message.contains("'cot(") => {
            Error::Other("a value has a character that its column's character set lacks".into())
        }
        OVERFLOW => Error::Other("a number that was worked out is out of range for its column".into()),
        // A value that is none of its column's. The message starts with that value.
        1292 | 1366 if let Some((_, column)) = message.rsplit_once(" for column ") => {
            Error::Other(format!("Incorrect value for column {column}"))
        }
        number => Error::Other(format!("{} (error {number})", unquoted(&message))),
    }
}
