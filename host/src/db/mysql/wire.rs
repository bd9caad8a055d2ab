//! Values on their way back from the server, which sends each as text.

use futures_util::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Either, Executor, MySql, MySqlConnection, Row as _, Type, TypeInfo, ValueRef, mysql::MySqlRow,
};

use crate::{db::reply::Reply, domain::data::value::Value};

/// Runs one statement or several, and adds what they give to `reply`.
pub async fn send(conn: &mut MySqlConnection, text: &str, reply: &mut Reply) -> sqlx::Result<()> {
    let mut steps = conn.fetch_many(AssertSqlSafe(text));
    while reply.has_room()
        && let Some(step) = steps.try_next().await?
    {
        match step {
            Either::Left(done) => {
                reply.affected += done.rows_affected();
                reply.insert_id = i64::try_from(done.last_insert_id()).ok().filter(|&id| id != 0);
            }
            Either::Right(row) => reply.push(|| (0..row.len()).map(|index| decode(&row, index)).collect())?,
        }
    }
    Ok(())
}

fn decode(row: &MySqlRow, index: usize) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(index)?;
    if raw.is_null() {
        return Ok(Value::Null);
    }
    let sql_type = raw.type_info();
    let name = sql_type.name();
    let bytes: Vec<u8> = row.try_get_unchecked(index)?;
    // Text with a `_bin` collation has these names too.
    let is_text = <str as Type<MySql>>::compatible(&sql_type);
    if !is_text && (name.contains("BINARY") || name.contains("BLOB")) {
        return Ok(Value::Bytes(bytes));
    }
    let text = match String::from_utf8(bytes) {
        Ok(text) => text,
        Err(garbled) => return Ok(Value::Bytes(garbled.into_bytes())),
    };
    let number = match name {
        "FLOAT" | "DOUBLE" => text.parse().ok().map(Value::Float),
        // A sum of integers is a decimal too.
        _ if name.contains("INT") || matches!(name, "BOOLEAN" | "DECIMAL") => text.parse().ok().map(Value::Integer),
        _ => None,
    };
    Ok(number.unwrap_or(Value::Text(text)))
}
