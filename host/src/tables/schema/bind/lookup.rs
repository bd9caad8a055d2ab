//! Finds live tables, columns and functions by name, and says why if it cannot.

use crate::{
    db,
    db::{
        Conn,
        catalogue::{LiveColumn, LiveFunction, LiveTable, quote},
    },
    domain::{data::time_format::TimeFormat, invalid, require},
    tables::{Result, schema::checks::need},
};

/// The full name of a table that has this column, which must be able to hold times in this format.
pub async fn find_time_column(conn: &mut Conn, table: &str, column: &str, format: &TimeFormat) -> Result<String> {
    let live = find_table(conn, table).await?;
    let column = find_column(&live, column)?;
    conn.catalogue().check_format(column, format)?;
    Ok(live.name.to_string())
}

/// A table's name with its schema, if the application has such a table.
pub async fn full_name(conn: &mut Conn, table: &str) -> db::Result<Option<String>> {
    Ok(conn.catalogue().table(conn, table).await?.map(|live| live.name.to_string()))
}

/// The columns of a table's primary key, or else of its first unique index.
pub async fn row_key(conn: &mut Conn, table: &str) -> Result<Vec<String>> {
    let indexes = find_table(conn, table).await?.indexes;
    let index = indexes.into_iter().find(|index| index.unique && !index.columns.contains(&String::new()));
    Ok(index.ok_or_else(|| invalid!("`{table}` has no primary key or unique index"))?.columns)
}

pub async fn find_table(conn: &mut Conn, name: &str) -> Result<LiveTable> {
    let table = conn.catalogue().table(conn, name).await?;
    Ok(table.ok_or_else(|| invalid!("the application has no table `{name}`"))?)
}

pub(super) fn find_column<'a>(table: &'a LiveTable, name: &str) -> Result<&'a LiveColumn> {
    let column = table.columns.iter().find(|column| column.name == name);
    // The message lists no other columns, because they may not be granted.
    Ok(column.ok_or_else(|| invalid!("table `{}` has no column `{name}`; case counts", table.name.name))?)
}

/// Finds a table, and fails unless the host's role may use its schema.
pub(super) async fn usable_table(conn: &mut Conn, name: &str) -> Result<LiveTable> {
    let table = find_table(conn, name).await?;
    if !table.reachable {
        let schema = quote(table.name.schema.as_deref().unwrap_or_default());
        need(conn, &[format!("USAGE ON SCHEMA {schema}")]).await?;
    }
    Ok(table)
}

/// Finds the one function of this name, and fails unless the host's role may execute it.
pub(super) async fn usable_function(conn: &mut Conn, name: &str) -> Result<LiveFunction> {
    let found = conn.catalogue().functions(conn, name).await?;
    let found = found.map_err(|why_not| invalid!("the plugin calls function `{name}`, and {why_not}"))?;
    require!(
        found.len() <= 1,
        "{} functions are named `{name}`: name the schema, or wrap one in a function of its own",
        found.len()
    );
    let function = found.into_iter().next().ok_or_else(|| invalid!("the application has no function `{name}`"))?;
    if !function.may_execute {
        let schema = quote(function.name.schema.as_deref().unwrap_or_default());
        let missing = [format!("EXECUTE ON FUNCTION {}", function.name.quoted()), format!("USAGE ON SCHEMA {schema}")];
        need(conn, &missing).await?;
    }
    Ok(function)
}
