//! A scenario's tables, used as the application would use them: without a manifest or grants.

use sea_query::{Expr, Query};

use crate::{
    db::{Conn, Result, Row},
    domain::data::value::Value,
};

/// Adds rows. Their values are literals, which the database converts to the columns' types.
pub async fn insert(conn: &mut Conn, table: &str, rows: Vec<Vec<(String, Value)>>) -> Result<()> {
    let raw = conn.engine().raw_tables;
    let types = raw.types(conn, table).await?;
    let literal = |(column, value): (String, Value)| match value {
        Value::Null => Expr::null(),
        Value::Boolean(flag) => Expr::Constant(flag.into()),
        Value::Integer(number) => Expr::Constant(number.into()),
        Value::Float(number) => Expr::Constant(number.into()),
        Value::Bytes(bytes) => Expr::Constant(bytes.into()),
        text => {
            let converted = types.get(&column).and_then(|sql_type| raw.input(&text.to_string(), sql_type));
            converted.unwrap_or_else(|| Expr::Constant(text.to_string().into()))
        }
    };
    for row in rows {
        let mut insert = Query::insert();
        insert.into_table(raw.table(table)).columns(row.iter().map(|(column, _)| column.clone()));
        insert.values_panic(row.into_iter().map(literal)).or_default_values();
        conn.execute(insert).await?;
    }
    Ok(())
}

/// Reads every row, as an object of these columns.
pub async fn rows(conn: &mut Conn, table: &str, columns: &[String]) -> Result<Vec<serde_json::Value>> {
    let raw = conn.engine().raw_tables;
    let mut select = Query::select();
    let types = raw.types(conn, table).await?;
    for column in columns {
        select.expr(raw.output(Expr::col(("t", column.clone())), types.get(column).map_or("", String::as_str)));
    }
    // A selection needs a column, even where only the number of rows is wanted.
    select.expr(Expr::cust("1")).from(raw.table(table).alias("t"));
    let read =
        |row: &mut Row| columns.iter().map(|column| Ok((column.clone(), row.take::<Value>()?.to_json()))).collect();
    conn.all(select, read).await
}
