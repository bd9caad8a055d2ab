//! A scenario's tables, used as the application would use them: without a manifest or grants.

use sea_query::{Expr, Query};

use crate::{
    db::{Conn, Result, Row},
    domain::data::value::Value,
};

/// Adds a row. Its values are literals, which the database converts to the columns' types.
pub async fn insert(conn: &mut Conn, table: &str, row: Vec<(String, Value)>) -> Result<()> {
    let literal = |value| match value {
        Value::Null => Expr::null(),
        Value::Boolean(flag) => Expr::Constant(flag.into()),
        Value::Integer(number) => Expr::Constant(number.into()),
        Value::Float(number) => Expr::Constant(number.into()),
        Value::Bytes(bytes) => Expr::Constant(bytes.into()),
        text => Expr::Constant(text.to_string().into()),
    };
    let (columns, values): (Vec<_>, Vec<_>) = row.into_iter().unzip();
    let mut insert = Query::insert();
    insert
        .into_table(conn.engine().raw_tables.table(table))
        .columns(columns)
        .values_panic(values.into_iter().map(literal))
        .or_default_values();
    conn.execute(insert).await.map(drop)
}

/// Reads every row, as an object of these columns.
pub async fn rows(conn: &mut Conn, table: &str, columns: &[String]) -> Result<Vec<serde_json::Value>> {
    let raw = conn.engine().raw_tables;
    let mut select = Query::select();
    select.exprs(columns.iter().map(|column| raw.output(Expr::col(("t", column.clone())))));
    // A selection needs a column, even where only the number of rows is wanted.
    select.expr(Expr::cust("1")).from(raw.table(table).alias("t"));
    let read =
        |row: &mut Row| columns.iter().map(|column| Ok((column.clone(), row.take::<Value>()?.to_json()))).collect();
    conn.all(select, read).await
}
