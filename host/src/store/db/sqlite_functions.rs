//! SQL functions for where SQLite's own would lose something. Its time functions know no zones,
//! round to milliseconds and read a number as a Julian day, and its `+` overflows into a float.

use std::sync::Arc;

use rusqlite::{
    functions::{Context, FunctionFlags},
    types::{Value as Stored, ValueRef as StoredRef},
};
use sqlx::{SqliteConnection, error::BoxDynError};

use crate::domain::{
    time,
    time_format::{self, TimeFormat},
};

#[allow(unsafe_code)]
pub async fn register(conn: &mut SqliteConnection) -> sqlx::Result<()> {
    let mut handle = conn.lock_handle().await?;
    // SAFETY: the handle is open and locked for as long as `borrowed` lives, and a connection made
    // by `from_handle` does not close it.
    let borrowed = unsafe { rusqlite::Connection::from_handle(handle.as_raw_handle().as_ptr()) };
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    let added = borrowed.and_then(|borrowed| {
        borrowed.create_scalar_function("tickhost_instant", 2, flags, instant)?;
        borrowed.create_scalar_function("tickhost_stored", 2, flags, stored)?;
        borrowed.create_scalar_function("tickhost_round", 2, flags, round)?;
        borrowed.create_scalar_function("tickhost_add", 2, flags, add)
    });
    added.map_err(|error| sqlx::Error::Configuration(error.into()))
}

fn format_argument(call: &Context<'_>) -> rusqlite::Result<Arc<TimeFormat>> {
    call.get_or_create_aux(1, |name| Ok::<_, BoxDynError>(name.as_str()?.parse()?))
}

/// `tickhost_instant(stored, format)`: microseconds, or null for a value that is no time.
fn instant(call: &mut Context<'_>) -> rusqlite::Result<Option<i64>> {
    let micros = match (&*format_argument(call)?, call.get_raw(0)) {
        (TimeFormat::Local(zone), StoredRef::Text(text)) => str::from_utf8(text)
            .ok()
            .and_then(|text| time_format::read_text(text, zone))
            .map(|at| at.timestamp_micros()),
        (TimeFormat::Epoch(unit), StoredRef::Integer(count)) => count.checked_mul(unit.micros()),
        (TimeFormat::Epoch(unit), StoredRef::Real(count)) => Some((count * unit.micros() as f64).round() as i64),
        _ => None,
    };
    Ok(micros.filter(|&micros| time::from_micros(micros).is_ok()))
}

/// `tickhost_stored(micros, format)`: the inverse.
fn stored(call: &mut Context<'_>) -> rusqlite::Result<Stored> {
    let at = call.get::<Option<i64>>(0)?.and_then(|micros| time::from_micros(micros).ok());
    Ok(match (&*format_argument(call)?, at) {
        (_, None) => Stored::Null,
        (TimeFormat::Local(zone), Some(at)) => Stored::Text(time_format::write_text(at, zone)),
        (TimeFormat::Epoch(unit), Some(at)) => Stored::Integer(at.timestamp_micros().div_euclid(unit.micros())),
    })
}

/// `tickhost_add(a, b)`: the sum of two integers, or an error.
fn add(call: &mut Context<'_>) -> rusqlite::Result<Option<i64>> {
    let overflow = || rusqlite::Error::UserFunctionError("integer out of range".into());
    let terms = call.get::<Option<i64>>(0)?.zip(call.get::<Option<i64>>(1)?);
    terms.map(|(a, b)| a.checked_add(b).ok_or_else(overflow)).transpose()
}

/// `tickhost_round(number, digits)`: unlike `round`, it leaves an integer as it is.
fn round(call: &mut Context<'_>) -> rusqlite::Result<Stored> {
    Ok(match call.get(0)? {
        Stored::Real(number) => {
            Stored::Real(format!("{number:.*}", call.get::<u16>(1)?.into()).parse().unwrap_or(number))
        }
        other => other,
    })
}
