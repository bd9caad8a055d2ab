//! Values on their way to SQLite and back.

use futures_util::TryStreamExt;
use sea_query::Value as Param;
use sqlx::{
    Arguments, AssertSqlSafe, Either, Executor, Row as _, SqliteConnection, TypeInfo, ValueRef,
    error::BoxDynError,
    sqlite::{SqliteArguments, SqliteRow},
};

use crate::{
    db::{reply::Reply, sql::Query},
    domain::data::value::Value,
};

pub(super) async fn send(conn: &mut SqliteConnection, query: Query, mut reply: Reply) -> sqlx::Result<Reply> {
    let mut arguments = SqliteArguments::default();
    for value in query.values {
        bind(&mut arguments, value).map_err(sqlx::Error::Encode)?;
    }
    // For a statement that changes no rows, SQLite reports the count of the last one that did.
    let only_reads = query.text.starts_with("SELECT");
    let mut steps = conn.fetch_many(sqlx::query_with(AssertSqlSafe(query.text), arguments));
    while reply.has_room()
        && let Some(step) = steps.try_next().await?
    {
        match step {
            Either::Left(_) if only_reads => {}
            Either::Left(done) => reply.affected += done.rows_affected(),
            Either::Right(row) => reply.push(|| (0..row.len()).map(|index| decode(&row, index)).collect())?,
        }
    }
    Ok(reply)
}

fn bind(arguments: &mut SqliteArguments, value: Param) -> Result<(), BoxDynError> {
    match value {
        Param::Bool(flag) => arguments.add(flag),
        Param::BigInt(number) => arguments.add(number),
        Param::BigUnsigned(limit) => arguments.add(limit.map(i64::try_from).transpose()?),
        Param::Double(number) => arguments.add(number),
        Param::String(text) => arguments.add(text),
        Param::Bytes(bytes) => arguments.add(bytes),
        Param::ChronoDateTimeUtc(at) => arguments.add(at.map(|at| at.timestamp_micros())),
        other => Err(format!("cannot bind {other:?}").into()),
    }
}

fn decode(row: &SqliteRow, index: usize) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(index)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Null,
        "INTEGER" => Value::Integer(row.try_get_unchecked(index)?),
        "REAL" => Value::Float(row.try_get_unchecked(index)?),
        "BLOB" => Value::Bytes(row.try_get_unchecked(index)?),
        // SQLite does not check that text is UTF-8, and one bad row must not fail the statement.
        _ => match String::from_utf8(row.try_get_unchecked(index)?) {
            Ok(text) => Value::Text(text),
            Err(not_utf8) => Value::Bytes(not_utf8.into_bytes()),
        },
    })
}
