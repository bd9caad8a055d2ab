//! Carries out a write without `RETURNING`: it locks the rows, writes them by key, and reads them back.

use std::collections::HashSet;

use async_trait::async_trait;
use itertools::Itertools;
use sea_query::{Expr, ExprTrait, LockType, OnConflict};

use super::{Strategy, change::TableChange, insert::NewRows, upsert::Upsert};
use crate::{
    db,
    db::Conn,
    domain::data::{filter::Comparator, operation::Columns},
    tables::{
        Result, expression,
        expression::{MAIN, Written},
        key::Key,
        schema::{Table, column::Column},
    },
};

pub struct LockFirst;

#[async_trait]
impl Strategy for LockFirst {
    async fn change(&self, conn: &mut Conn, change: TableChange<'_>, returned: &[&Column]) -> Result<Written> {
        let needs_rows = !returned.is_empty() || change.limit.is_some();
        let (count, returned) = match (needs_rows, change.is_delete()) {
            (true, true) => delete(conn, change, returned).await?,
            (true, false) => update(conn, change, returned).await?,
            (false, true) => (conn.execute(change.into_delete()).await?, Columns::new()),
            (false, false) => (conn.execute(change.into_update()).await?, Columns::new()),
        };
        Ok(Written { count, returned })
    }

    async fn insert(
        &self,
        conn: &mut Conn,
        rows: &NewRows<'_>,
        skips_conflicts: bool,
        returned: &[&Column],
    ) -> Result<Written> {
        let all = rows.all();
        let mut insert = rows.statement(&all)?;
        if skips_conflicts {
            insert.on_conflict(OnConflict::new().do_nothing().to_owned());
        }
        if returned.is_empty() {
            return Ok(Written { count: conn.execute(insert).await?, returned: Columns::new() });
        }

        let key = Key::of(rows.table, rows.series)?;
        let mut lock = rows.table.select_by_key(&key.columns, key.pick(&all))?;
        lock.lock(LockType::NoKeyUpdate);
        let stored = expression::fetch(conn, lock, &key.columns).await?;
        let stored: HashSet<_> = key.find(&stored, &all)?.into_iter().map(|row| &key.texts[row]).collect();
        let new = all.into_iter().filter(|&row| !stored.contains(&key.texts[row])).collect_vec();

        let count = conn.execute(insert).await?;
        let returned = read_in_order(conn, rows.table, &key, &new, returned).await?;
        if returned[0].len() as u64 != count {
            return Err(raced().into());
        }
        Ok(Written { count, returned })
    }

    async fn upsert(&self, conn: &mut Conn, upsert: &Upsert<'_>) -> Result<Vec<usize>> {
        let Upsert { rows, key, picked, .. } = upsert;
        // Whatever is wrong with the call must show before any row changes.
        rows.statement(picked)?;
        let stored = upsert.lock_stored(conn, picked).await?;
        let (known, mut written): (Vec<_>, Vec<_>) = picked.iter().partition(|row| stored.contains_key(row));

        if !written.is_empty() {
            let mut insert = rows.statement(&written)?;
            let key_names = key.columns.iter().map(|column| column.name()).collect_vec();
            insert.on_conflict(OnConflict::columns(key_names).do_nothing().to_owned());
            if conn.execute(insert).await? != written.len() as u64 {
                return Err(raced().into());
            }
        }
        if !known.is_empty() {
            let (_, replaced) = update(conn, replacement(upsert, &known)?, &key.columns).await?;
            written.extend(key.find(&replaced, &known)?);
        }
        Ok(written)
    }
}

async fn delete(conn: &mut Conn, change: TableChange<'_>, returned: &[&Column]) -> Result<(u64, Columns)> {
    let table = change.table;
    let last_values = returned.iter().map(|&column| (column, column.of(MAIN))).collect();
    let (keys, returned) = lock(conn, &change, last_values).await?;
    let locked = keys[0].len();
    let by_key = TableChange { condition: table.has_key(keys)?, has_key: None, inputs: None, limit: None, ..change };
    let count = conn.execute(by_key.into_delete()).await?;
    check_count(table, count, locked)?;
    Ok((count, returned))
}

async fn update(conn: &mut Conn, change: TableChange<'_>, returned: &[&Column]) -> Result<(u64, Columns)> {
    let table = change.table;
    // The update may change the key itself.
    let new_value = |column: &Column| change.new_value(column).cloned().unwrap_or(column.of(MAIN));
    let new_key = table.key()?.into_iter().map(|column| (column, new_value(column))).collect();
    let (keys, new_keys) = lock(conn, &change, new_key).await?;
    let locked = keys[0].len();
    let by_key = TableChange { condition: table.has_key(keys)?, limit: None, ..change };
    let count = conn.execute(by_key.into_update()).await?;
    check_count(table, count, locked)?;
    if returned.is_empty() {
        return Ok((count, Columns::new()));
    }
    let returned = expression::fetch(conn, table.select_by_key(returned, new_keys)?, returned).await?;
    check_count(table, count, returned[0].len())?;
    Ok((count, returned))
}

/// Locks the rows of a change. Returns their keys, and `more` values, each given in some column's stored form.
async fn lock(conn: &mut Conn, change: &TableChange<'_>, more: Vec<(&Column, Expr)>) -> Result<(Columns, Columns)> {
    let key = change.table.key()?;
    let mut select = change.clone().into_locked_rows();
    let mut columns = Vec::new();
    for (column, value) in key.iter().map(|&column| (column, column.of(MAIN))).chain(more) {
        select.expr(column.codec.output(value));
        columns.push(column);
    }
    let mut keys = expression::fetch(conn, select, &columns).await?;
    let more = keys.split_off(key.len());
    Ok((keys, more))
}

/// The update that gives stored rows the values of the `known` rows of an upsert, unless they are newer.
fn replacement<'a>(upsert: &Upsert<'a>, known: &[usize]) -> Result<TableChange<'a>> {
    let Upsert { rows, key, updated, version, .. } = upsert;
    let mut builder = rows.builder(known);
    let mut given = |column: &Column| {
        let series = rows.series.iter().find(|series| series.column == column.live.name);
        builder.input(column, &series.expect("the upsert's columns are the rows'").values, Column::fit_to_store)
    };
    let mut set = Vec::new();
    for column in updated {
        set.push((column.name(), column.codec.stored(given(column)?)));
    }
    let mut key_matches = Vec::new();
    for column in &key.columns {
        key_matches.push(column.codec.compare_with(column.of(MAIN), Comparator::Eq, given(column)?));
    }
    let condition = upsert.is_not_newer(given(version)?);
    let has_key = key_matches.into_iter().reduce(Expr::and);
    let inputs = builder.into_inputs();
    Ok(TableChange { table: rows.table, set, condition, has_key, inputs, limit: None, is_point: false })
}

/// Reads the stored rows that have the keys of the rows at these indexes, in the order of the call.
async fn read_in_order(
    conn: &mut Conn,
    table: &Table,
    key: &Key<'_>,
    rows: &[usize],
    returned: &[&Column],
) -> Result<Columns> {
    // Of rows that share a key, the first is the one that was added.
    let rows = rows.iter().copied().unique_by(|&row| &key.texts[row]).collect_vec();
    let columns = [&key.columns, returned].concat();
    let stored = expression::fetch(conn, table.select_by_key(&columns, key.pick(&rows))?, &columns).await?;
    let places = key.find(&stored, &rows)?;
    let order = (0..places.len()).sorted_by_key(|&index| places[index]).collect_vec();
    let reorder = |values: &Vec<_>| order.iter().map(|&index| Clone::clone(&values[index])).collect();
    Ok(stored[key.columns.len()..].iter().map(reorder).collect())
}

/// Fails unless a write has changed as many rows as expected. A key that is null finds no row, and an SQL trigger
/// of the application's may skip a row or change its key.
fn check_count(table: &Table, written: u64, expected: usize) -> db::Result<()> {
    if written != expected as u64 {
        let name = &table.name;
        return Err(db::Error::Other(format!("cannot tell by their keys which rows of `{name}` have been written")));
    }
    Ok(())
}

fn raced() -> db::Error {
    db::Error::Conflict("another transaction has just added a row with the same key".into())
}
