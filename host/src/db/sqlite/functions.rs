//! SQL functions for where SQLite's own would lose something. Its time functions know no zones,
//! round to milliseconds and read a number as a Julian day, and its arithmetic falls back on floats.

use std::sync::Arc;

use rusqlite::{
    functions::{Aggregate, Context, FunctionFlags},
    types::{Value as Stored, ValueRef as StoredRef},
};
use rust_decimal::Decimal;
use sqlx::{SqliteConnection, error::BoxDynError};

use super::spelling::TimeSpelling;
use crate::domain::{
    data::{time_format, time_format::TimeFormat},
    time,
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
        borrowed.create_scalar_function("tickhost_stored", 3, flags, stored)?;
        borrowed.create_scalar_function("tickhost_add_decimal", 2, flags, add_decimal)?;
        borrowed.create_aggregate_function("tickhost_sum_decimal", 1, flags, DecimalSum)?;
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
        (TimeFormat::Local(zone), StoredRef::Text(text)) => {
            let at = str::from_utf8(text).ok().and_then(|text| time_format::read_text(text, zone));
            at.map(|at| at.timestamp_micros())
        }
        (TimeFormat::Epoch(unit), StoredRef::Integer(count)) => count.checked_mul(unit.micros()),
        (TimeFormat::Epoch(unit), StoredRef::Real(count)) => Some((count * unit.micros() as f64).round() as i64),
        _ => None,
    };
    Ok(micros.filter(|&micros| time::from_micros(micros).is_ok()))
}

/// `tickhost_stored(micros, format, spelling)`: the inverse of `tickhost_instant`.
fn stored(call: &mut Context<'_>) -> rusqlite::Result<Stored> {
    let at = call.get::<Option<i64>>(0)?.and_then(|micros| time::from_micros(micros).ok());
    Ok(match (&*format_argument(call)?, at) {
        (_, None) => Stored::Null,
        (TimeFormat::Local(zone), Some(at)) => {
            let spelling =
                call.get_or_create_aux(2, |name| Ok::<TimeSpelling, BoxDynError>(name.as_str()?.parse()?))?;
            Stored::Text(spelling.write(at, zone))
        }
        (TimeFormat::Epoch(unit), Some(at)) => Stored::Integer(at.timestamp_micros().div_euclid(unit.micros())),
    })
}

/// `tickhost_add(a, b)`: the sum of two integers, or an error.
fn add(call: &mut Context<'_>) -> rusqlite::Result<Option<i64>> {
    let terms = call.get::<Option<i64>>(0)?.zip(call.get::<Option<i64>>(1)?);
    terms.map(|(a, b)| a.checked_add(b).ok_or_else(|| refusal("integer out of range"))).transpose()
}

/// `tickhost_add_decimal(a, b)`: the exact sum, or an error if a column cannot hold it.
fn add_decimal(call: &mut Context<'_>) -> rusqlite::Result<Stored> {
    let a = decimal(call.get_raw(0))?;
    let b = decimal(call.get_raw(1))?;
    let (Some(a), Some(b)) = (a, b) else { return Ok(Stored::Null) };
    let digits = exact_sum(a, b)?.normalize().to_string();
    if let Ok(integer) = digits.parse::<i64>() {
        return Ok(Stored::Integer(integer));
    }
    match digits.parse::<f64>() {
        Ok(float) if float.to_string() == digits => Ok(Stored::Real(float)),
        _ => Err(refusal("SQLite cannot keep every digit of the sum")),
    }
}

/// `tickhost_sum_decimal(column)`: the exact sum, as text.
struct DecimalSum;

impl Aggregate<Option<Decimal>, Option<String>> for DecimalSum {
    fn init(&self, _: &mut Context<'_>) -> rusqlite::Result<Option<Decimal>> {
        Ok(None)
    }

    fn step(&self, call: &mut Context<'_>, sum: &mut Option<Decimal>) -> rusqlite::Result<()> {
        if let Some(term) = decimal(call.get_raw(0))? {
            *sum = Some(exact_sum(sum.unwrap_or_default(), term)?);
        }
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, sum: Option<Option<Decimal>>) -> rusqlite::Result<Option<String>> {
        Ok(sum.flatten().map(|sum| sum.normalize().to_string()))
    }
}

/// A float stands for its shortest digits, which are those that were written.
fn decimal(value: StoredRef<'_>) -> rusqlite::Result<Option<Decimal>> {
    let parsed = match value {
        StoredRef::Null => return Ok(None),
        StoredRef::Integer(number) => Some(number.into()),
        StoredRef::Real(number) => Decimal::from_str_exact(&number.to_string()).ok(),
        other => other.as_str().ok().and_then(|digits| Decimal::from_str_exact(digits).ok()),
    };
    parsed.map(Some).ok_or_else(|| refusal("a value is no decimal of up to 28 digits"))
}

/// The library rounds a sum that needs too many digits, which shows in its scale.
fn exact_sum(a: Decimal, b: Decimal) -> rusqlite::Result<Decimal> {
    let scale = a.scale().max(b.scale());
    let is_exact = |sum: &Decimal| sum.scale() == scale || a.is_zero() || b.is_zero() || sum.is_zero();
    a.checked_add(b).filter(is_exact).ok_or_else(|| refusal("a sum may have 28 digits"))
}

fn refusal(message: &str) -> rusqlite::Error {
    rusqlite::Error::UserFunctionError(message.into())
}
