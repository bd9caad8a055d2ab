//! Lets an admin say how one column's times are written. Every host notices, as it does a change of type.

use serde_json::{Value, json};

use super::old_rows;
use crate::{
    db::Purpose,
    domain::{data::time_format::TimeFormat, require},
    host::Host,
    service::{Error, Result, change::Caller, plugins::install},
    store,
    store::time_column::TimeColumn,
    tables,
};

pub async fn list(host: &Host) -> Result<Vec<TimeColumn>> {
    Ok(store::time_column::list(&mut host.db.read().await?).await?)
}

/// Stores `--column-zone`, so that a start without it cannot move every deadline, nor one with another.
pub async fn keep_zone(host: &Host) -> Result<()> {
    let Some(given) = host.config.database.column_zone.clone().map(TimeFormat::Local) else { return Ok(()) };
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    let stored = store::time_column::settle_default(&mut tx, &given).await?;
    require!(
        stored == given.to_string(),
        "this database's times are read in {stored}, not {given}: start without --column-zone, and to change the zone first run `tickhost time-column remove '*' '*'`"
    );
    Ok(tx.commit().await?)
}

/// Also activates the versions that were waiting for it.
pub async fn set(caller: &Caller, table: &str, column: String, format: TimeFormat) -> Result<TimeColumn> {
    let mut change = caller.change().await?;
    let named =
        TimeColumn { table: tables::find_time_column(&mut change.tx, table, &column, &format).await?, column, format };
    store::time_column::set(&mut change.tx, &named).await?;
    old_rows::check_reread(&mut change, &named.table, &named.column).await?;
    change
        .note(None, "time-column.set", format!("{}.{}", named.table, named.column), json!({"format": named.format}))
        .await?;
    change.commit().await?;
    install::activate_waiting(&caller.host, &caller.token.name).await;
    Ok(named)
}

/// The table is named as in the list, so that one which has been dropped can be removed too.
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
