//! Lets an admin say how one column's times are written. Every host notices, as it does a change of type.

use super::{Error, Host, Result, install};
use crate::{
    domain::time_format::TimeFormat,
    store::{self, data, db::Purpose, time_column::TimeColumn},
};

pub async fn list(host: &Host) -> Result<Vec<TimeColumn>> {
    Ok(store::time_column::list(&mut host.db.read().await?).await?)
}

/// Also activates the versions that were waiting for it.
pub async fn set(host: &Host, table: &str, column: String, format: TimeFormat) -> Result<TimeColumn> {
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    let named = TimeColumn { table: data::find_time_column(&mut tx, table, &column, &format).await?, column, format };
    store::time_column::set(&mut tx, &named).await?;
    tx.commit().await?;
    install::activate_waiting(host).await?;
    Ok(named)
}

/// The table is named as in the list, so that one which has been dropped can be removed too.
pub async fn remove(host: &Host, table: &str, column: &str) -> Result<()> {
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    if !store::time_column::remove(&mut tx, table, column).await? {
        return Err(Error::NotFound(format!("`{table}.{column}` has no format: name it as GET /v1/time-columns does")));
    }
    Ok(tx.commit().await?)
}
