//! Lets an admin say how one column's times are written. Every host notices, as it does a change of type.

use serde_json::{Value, json};

use super::old_rows;
use crate::{
    db::Purpose,
    domain::{data::time_format::TimeFormat, require},
    host::Host,
    protocol::time_column::TimeColumn,
    service::{Error, Result, change::Caller, plugins::activation},
    store, tables,
};

pub async fn list(host: &Host) -> Result<Vec<TimeColumn>> {
    let rows = store::time_column::list(&mut host.db.read().await?).await?;
    Ok(rows.into_iter().map(TimeColumn::from).collect())
}

impl From<store::time_column::TimeColumn> for TimeColumn {
    fn from(row: store::time_column::TimeColumn) -> Self {
        Self { table: row.table, column: row.column, format: row.format }
    }
}

/// Stores `--column-zone`, so that a start without it cannot move every deadline, nor one with another.
pub async fn keep_zone(host: &Host) -> Result<()> {
    let Some(given) = host.config.database.column_zone.clone().map(TimeFormat::Local) else { return Ok(()) };
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    let stored = store::time_column::settle_default(&mut tx, &given).await?;
    require!(
        stored == given.to_string(),
        "this database's times are read in {stored}, not {given}: start without --column-zone, \
         and to change the zone first run `tickhost time-column remove '*' '*'`"
    );
    Ok(tx.commit().await?)
}

/// Gives a column a format, and activates the versions that were waiting for it.
pub async fn set(caller: &Caller, table: &str, column: String, format: TimeFormat) -> Result<TimeColumn> {
    let mut change = caller.change().await?;
    let table = tables::find_time_column(&mut change.tx, table, &column, &format).await?;
    let named = store::time_column::TimeColumn { table, column, format };
    store::time_column::set(&mut change.tx, &named).await?;
    old_rows::check_reread(&mut change, &named.table, &named.column).await?;
    let subject = format!("{}.{}", named.table, named.column);
    change.note(None, "time-column.set", subject, json!({"format": named.format})).await?;
    change.commit().await?;
    activation::activate_waiting(&caller.host, &caller.token.name).await;
    Ok(named.into())
}

/// Takes a column's format away. The table is named as in the list, so that one which has been dropped can be
/// named too.
pub async fn remove(caller: &Caller, table: &str, column: &str) -> Result<()> {
    let mut change = caller.change().await?;
    if !store::time_column::remove(&mut change.tx, table, column).await? {
        return Err(Error::NotFound(format!(
            "`{table}.{column}` has no format: name it as `tickhost time-column list` does"
        )));
    }
    old_rows::check_reread(&mut change, table, column).await?;
    change.note(None, "time-column.remove", format!("{table}.{column}"), Value::Null).await?;
    change.commit().await
}
