//! What admins have said about time columns.

use crate::{
    db::{Conn, Error, Result, Row, sql},
    domain::data::time_format::TimeFormat,
};

/// The table and the column of the entry that holds `--column-zone`.
pub const ANY: &str = "*";

#[derive(Debug)]
pub struct TimeColumn {
    /// The table's name, with its schema where the database has schemas.
    pub table: String,
    pub column: String,
    pub format: TimeFormat,
}

pub async fn list(conn: &mut Conn) -> Result<Vec<TimeColumn>> {
    let read = |row: &mut Row| {
        let table = row.take()?;
        let column = row.take()?;
        let format: String = row.take()?;
        let format = format.parse::<TimeFormat>().map_err(|error| Error::Other(error.to_string()))?;
        Ok(TimeColumn { table, column, format })
    };
    conn.all(sql!("SELECT table_name, column_name, format FROM tickhost.time_column ORDER BY 1, 2"), read).await
}

pub async fn set(conn: &mut Conn, named: &TimeColumn) -> Result<()> {
    let set = sql!(
        "INSERT INTO tickhost.time_column VALUES ({table}, {column}, {format}) {or_replace}",
        or_replace = conn.syntax().or_replace("table_name, column_name", &["format"]),
        table = named.table.as_str(),
        column = named.column.as_str(),
        format = named.format.to_string(),
    );
    conn.execute(set).await.map(drop)
}

/// Stores the format of all other columns, unless one is stored. Returns the stored format.
pub async fn settle_default(conn: &mut Conn, format: &TimeFormat) -> Result<String> {
    let insert = sql!(
        "INSERT INTO tickhost.time_column VALUES ({any}, {any}, {format})",
        any = ANY,
        format = format.to_string()
    );
    conn.insert_unless_taken(insert).await?;
    let stored =
        sql!("SELECT format FROM tickhost.time_column WHERE table_name = {any} AND column_name = {any}", any = ANY);
    conn.one(stored, Row::take).await
}

/// Removes a column's format, and tells whether it had one.
pub async fn remove(conn: &mut Conn, table: &str, column: &str) -> Result<bool> {
    let remove =
        sql!("DELETE FROM tickhost.time_column WHERE table_name = {table} AND column_name = {column}", table, column);
    Ok(conn.execute(remove).await? > 0)
}
