//! PostgreSQL's parameters and rows.

use std::error::Error;

use bytes::BytesMut;
use chrono::NaiveDate;
use sea_query::{ArrayType, Value as Param};
use tokio_postgres::{
    Row,
    types::{FromSql, IsNull, ToSql, Type, to_sql_checked},
};

use crate::domain::data::value::Value;

/// Microseconds from 1970 to 2000, where PostgreSQL's own count starts.
const EPOCH: i64 = 946_684_800_000_000;
/// Days from the start of the calendar to 2000.
const EPOCH_DAYS: i32 = 730_120;

type Result<T> = std::result::Result<T, Box<dyn Error + Sync + Send>>;

pub fn type_of(value: &Param) -> Type {
    let (scalar, array) = match value.array_type() {
        ArrayType::Bool => (Type::BOOL, Type::BOOL_ARRAY),
        ArrayType::BigInt | ArrayType::BigUnsigned => (Type::INT8, Type::INT8_ARRAY),
        ArrayType::Double => (Type::FLOAT8, Type::FLOAT8_ARRAY),
        ArrayType::Bytes => (Type::BYTEA, Type::BYTEA_ARRAY),
        ArrayType::ChronoDateTimeUtc => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
        _ => (Type::TEXT, Type::TEXT_ARRAY),
    };
    if matches!(value, Param::Array(..)) { array } else { scalar }
}

pub struct Parameter<'a>(pub &'a Param);

/// The driver logs parameters at the level `debug`, and they may be secrets.
impl std::fmt::Debug for Parameter<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl ToSql for Parameter<'_> {
    fn to_sql(&self, sql_type: &Type, out: &mut BytesMut) -> Result<IsNull> {
        match self.0 {
            Param::Bool(flag) => flag.to_sql(sql_type, out),
            Param::BigInt(number) => number.to_sql(sql_type, out),
            Param::BigUnsigned(limit) => limit.map(i64::try_from).transpose()?.to_sql(sql_type, out),
            Param::Double(number) => number.to_sql(sql_type, out),
            Param::String(text) => text.to_sql(sql_type, out),
            Param::Bytes(bytes) => bytes.to_sql(sql_type, out),
            Param::ChronoDateTimeUtc(at) => at.map(|at| at.timestamp_micros() - EPOCH).to_sql(sql_type, out),
            Param::Array(_, Some(items)) => items.iter().map(Parameter).collect::<Vec<_>>().to_sql(sql_type, out),
            _ => Err("the host sends no values of this type".into()),
        }
    }

    /// Accepts any type, because [`type_of`] has chosen it.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

pub fn values(row: &Row) -> std::result::Result<Vec<Value>, tokio_postgres::Error> {
    (0..row.len()).map(|index| row.try_get(index).map(|Cell(value)| value)).collect()
}

struct Cell(Value);

/// Statements cast every other type to one of these.
impl FromSql<'_> for Cell {
    fn from_sql(sql_type: &Type, raw: &[u8]) -> Result<Self> {
        Ok(Self(match *sql_type {
            Type::INT8 => Value::Integer(i64::from_sql(sql_type, raw)?),
            Type::INT4 => Value::Integer(i32::from_sql(sql_type, raw)?.into()),
            Type::BOOL => Value::Boolean(bool::from_sql(sql_type, raw)?),
            Type::FLOAT8 => Value::Float(f64::from_sql(sql_type, raw)?),
            // The number goes through its shortest digits, so that 0.1 does not become 0.10000000149.
            Type::FLOAT4 => Value::Float(f32::from_sql(sql_type, raw)?.to_string().parse()?),
            Type::BYTEA => Value::Bytes(raw.to_vec()),
            // The server's own text would follow the session's `DateStyle`.
            Type::DATE => Value::Text(match i32::from_sql(sql_type, raw)? {
                i32::MAX => "infinity".into(),
                i32::MIN => "-infinity".into(),
                days => NaiveDate::from_num_days_from_ce_opt(days + EPOCH_DAYS)
                    .map_or_else(|| format!("{days} days from 2000-01-01"), |date| date.to_string()),
            }),
            Type::TIMESTAMPTZ => match i64::from_sql(sql_type, raw)? {
                i64::MAX => Value::Text("infinity".into()),
                i64::MIN => Value::Text("-infinity".into()),
                micros => Value::Integer(micros.saturating_add(EPOCH)),
            },
            _ => Value::Text(String::from_sql(sql_type, raw)?),
        }))
    }

    fn from_sql_null(_: &Type) -> Result<Self> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
