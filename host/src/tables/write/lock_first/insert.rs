//! Inserts and upserts in steps.

use itertools::Itertools;
use sea_query::{Expr, ExprTrait};

use super::change;
use crate::{
    db::{self, Conn},
    domain::{
        data::{
            filter::Comparator,
            operation::{Columns, Series},
            value::Value,
        },
        require,
    },
    tables::{
        Result,
        expression::{self, MAIN, Written},
        key::Key,
        schema::{Table, column::Column},
        write::{
            change::{NewValue, TableChange},
            insert::NewRows,
            upsert::Upsert,
        },
    },
};

pub async fn insert(
    conn: &mut Conn,
    rows: &NewRows<'_>,
    skips_conflicts: bool,
    returned: &[&Column],
) -> Result<Written> {
    let all = rows.all();
    // Whatever is wrong with the call must show before any row is added.
    let statement = rows.statement(&all)?;
    if returned.is_empty() {
        let count =
            if skips_conflicts { insert_free(conn, rows, &all).await? } else { conn.execute(statement).await? };
        return Ok(Written { count, returned: Columns::new() });
    }

    let key = rows.table.row_key()?;
    let is_given = |column: &Column| rows.series.iter().any(|series| series.column == column.live.name);
    let counter = match key[..] {
        [only] if only.live.auto_increments && !is_given(only) => Some(only),
        _ => None,
    };
    require!(
        counter.is_some() || key.iter().all(|column| is_given(column)),
        "on {}, an insert into `{}` can return columns only if it gives the whole key, or that is one counter",
        conn.engine().name,
        rows.table.name
    );
    let given = if counter.is_none() { Some(Key::in_columns(key.clone(), rows.series)?) } else { None };
    let mut added = Vec::new();
    let mut ids = Vec::new();
    if skips_conflicts || counter.is_some() {
        // Only a statement for each row tells which were added, and under which ids.
        for row in all {
            let statement = rows.statement(&[row])?;
            let inserted = if skips_conflicts {
                conn.insert_unless_taken(statement).await?
            } else {
                Some(conn.insert(statement).await?)
            };
            if let Some(inserted) = inserted.filter(|inserted| inserted.count > 0) {
                added.push(row);
                ids.push(inserted.id.map_or(Value::Null, Value::Integer));
            }
        }
    } else {
        conn.execute(statement).await?;
        added = all;
    }

    let returned = match given {
        Some(given) => read_in_order(conn, rows.table, &given, &added, returned).await?,
        None => {
            let places = (0..ids.len()).collect_vec();
            let generated = [Series { column: key[0].name(), values: ids }];
            let generated = Key::in_columns(key, &generated).map_err(db::Error::from)?;
            read_in_order(conn, rows.table, &generated, &places, returned).await?
        }
    };
    change::check(rows.table, returned[0].len() == added.len())?;
    Ok(Written { count: added.len() as u64, returned })
}

pub async fn upsert(conn: &mut Conn, upsert: &Upsert<'_>) -> Result<Vec<usize>> {
    let Upsert { rows, key, picked, .. } = upsert;
    // Whatever is wrong with the call must show before any row changes.
    rows.statement(picked)?;
    let stored = upsert.lock_stored(conn, picked).await?;
    let (known, mut written): (Vec<_>, Vec<_>) = picked.iter().partition(|row| stored.contains_key(row));

    if !written.is_empty() {
        let inserted = conn.insert_unless_taken(rows.statement(&written)?).await?;
        if inserted.is_none_or(|inserted| inserted.count != written.len() as u64) {
            return Err(why_taken(conn, upsert, &written).await?.into());
        }
    }
    if !known.is_empty() {
        let replaced = change::run(conn, replacement(upsert, &known)?, &key.columns).await?;
        written.extend(key.find(&replaced.returned, &known)?);
    }
    Ok(written)
}

/// Adds those of the rows at these indexes whose keys are free, and tells how many. Where one duplicate fails
/// its whole statement, the rows are halved until each duplicate stands alone.
async fn insert_free(conn: &mut Conn, rows: &NewRows<'_>, picked: &[usize]) -> Result<u64> {
    let mut count = 0;
    let mut parts = vec![picked];
    while let Some(part) = parts.pop() {
        match conn.insert_unless_taken(rows.statement(part)?).await? {
            Some(inserted) => count += inserted.count,
            None if part.len() > 1 => parts.extend(part.chunks(part.len().div_ceil(2)).rev()),
            None => {}
        }
    }
    Ok(count)
}

/// The error of an upsert that could not add the `missing` rows.
async fn why_taken(conn: &mut Conn, upsert: &Upsert<'_>, missing: &[usize]) -> Result<db::Error> {
    let found = upsert.lock_stored(conn, missing).await?;
    let still_missing = missing.iter().copied().filter(|row| !found.contains_key(row)).collect_vec();
    if !still_missing.is_empty() {
        // This fails if another unique index is in the way.
        conn.execute(upsert.rows.statement(&still_missing)?).await?;
    }
    Ok(db::Error::Conflict("another transaction has just added a row with the same key".into()))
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
    for &column in updated {
        set.push(NewValue { column, value: column.codec.stored(given(column)?), is_constant: known.len() == 1 });
    }
    let mut key_matches = Vec::new();
    for column in &key.columns {
        key_matches.push(column.codec.compare_with(column.of(MAIN), Comparator::Eq, given(column)?));
    }
    let condition = upsert.is_not_newer(given(version)?);
    let has_key = key_matches.into_iter().reduce(Expr::and);
    let inputs = builder.into_inputs();
    Ok(TableChange {
        table: rows.table,
        set,
        condition,
        has_key,
        inputs,
        limit: None,
        listed_keys: None,
        is_point: false,
    })
}

/// Reads the stored rows that have the keys of the rows at these indexes, in the order of the call.
async fn read_in_order(
    conn: &mut Conn,
    table: &Table,
    key: &Key<'_>,
    rows: &[usize],
    returned: &[&Column],
) -> Result<Columns> {
    let columns = [&key.columns, returned].concat();
    let stored = expression::fetch(conn, table.select_by_key(&columns, key.pick(rows))?, &columns).await?;
    let places = key.find(&stored, rows)?;
    let order = (0..places.len()).sorted_by_key(|&index| places[index]).collect_vec();
    let reorder = |values: &Vec<Value>| order.iter().map(|&index| values[index].clone()).collect();
    Ok(stored[key.columns.len()..].iter().map(reorder).collect())
}
