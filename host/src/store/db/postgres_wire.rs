//! PostgreSQL's parameters and rows.

use sea_query::{ArrayType, Value as Param, ValueType};
use sqlx::{
    Arguments, AssertSqlSafe, Executor, PgConnection, Row as _, TypeInfo, ValueRef,
    error::BoxDynError,
    postgres::{PgArguments, PgQueryResult, PgRow},
};

use super::{Result, reply::Reply, sql::Query};
use crate::domain::{time::Timestamp, value::Value};

/// Microseconds from 1970 to 2000, where PostgreSQL's own count starts.
const EPOCH: i64 = 946_684_800_000_000;

/// `keep` leaves the statement prepared.
pub(super) async fn send(conn: &mut PgConnection, query: Query, keep: bool, reply: Reply) -> sqlx::Result<Reply> {
    let mut arguments = PgArguments::default();
    for value in query.values {
        bind(&mut arguments, value).map_err(sqlx::Error::Encode)?;
    }
    let steps = conn.fetch_many(sqlx::query_with(AssertSqlSafe(query.text), arguments).persistent(keep));
    reply.fill(steps, PgQueryResult::rows_affected, decode).await
}

fn bind(arguments: &mut PgArguments, value: Param) -> Result<(), BoxDynError> {
    fn items<T: ValueType>(values: Vec<Param>) -> Vec<Option<T>> {
        values.into_iter().map(|value| <T as ValueType>::try_from(value).ok()).collect()
    }
    match value {
        Param::Bool(flag) => arguments.add(flag),
        Param::BigInt(number) => arguments.add(number),
        Param::BigUnsigned(limit) => arguments.add(limit.map(<i64 as TryFrom<_>>::try_from).transpose()?),
        Param::Double(number) => arguments.add(number),
        Param::String(text) => arguments.add(text),
        Param::Bytes(bytes) => arguments.add(bytes),
        Param::ChronoDateTimeUtc(at) => arguments.add(at),
        Param::Array(element, Some(values)) => match element {
            ArrayType::Bool => arguments.add(items::<bool>(*values)),
            ArrayType::BigInt => arguments.add(items::<i64>(*values)),
            ArrayType::Double => arguments.add(items::<f64>(*values)),
            ArrayType::Bytes => arguments.add(items::<Vec<u8>>(*values)),
            ArrayType::ChronoDateTimeUtc => arguments.add(items::<Timestamp>(*values)),
            _ => arguments.add(items::<String>(*values)),
        },
        other => Err(format!("cannot bind {other:?}").into()),
    }
}

/// Statements cast every other type to one of these.
fn decode(row: &PgRow, index: usize) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(index)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Null,
        "INT8" => Value::Integer(row.try_get_unchecked(index)?),
        "INT4" => Value::Integer(row.try_get_unchecked::<i32, _>(index)?.into()),
        "BOOL" => Value::Boolean(row.try_get_unchecked(index)?),
        "FLOAT8" => Value::Float(row.try_get_unchecked(index)?),
        "BYTEA" => Value::Bytes(row.try_get_unchecked(index)?),
        // By hand, because sqlx panics on `infinity`.
        "TIMESTAMPTZ" => match row.try_get_unchecked::<i64, _>(index)? {
            i64::MAX => Value::Text("infinity".into()),
            i64::MIN => Value::Text("-infinity".into()),
            micros => Value::Integer(micros.saturating_add(EPOCH)),
        },
        _ => Value::Text(row.try_get(index)?),
    })
}
