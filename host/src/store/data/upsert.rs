//! `upsert-if-newer`.
//!
//! A statement can change a row only once, so of a key's rows only the one that would be left
//! standing is written: the newest, and of equals the last.

use std::collections::HashMap;

use itertools::Itertools;
use sea_query::{ExprTrait, LockType, OnConflict, Query};

use super::{
    Result,
    column::Column,
    insert,
    key::Key,
    schema::{Schema, Table},
    scope::{self, MAIN, Scope},
    write,
};
use crate::{
    domain::{
        invalid,
        manifest::Access,
        operation::Series,
        require,
        time::Timestamp,
        time_format::TimeFormat,
        value::{Kind, Value},
    },
    store::db::{Conn, Dialect},
};

pub async fn upsert_if_newer(
    conn: &mut Conn,
    schema: &Schema,
    now: Timestamp,
    table: &str,
    rows: &[Series],
    version: &str,
) -> Result<Vec<bool>> {
    let table = schema.table(table)?;
    let key = Key::of(table, rows)?;
    let column = table.column(version, Access::Read)?;
    let versions = versions(column, rows)?;
    let total = versions.len();
    let on_conflict = on_conflict(table, &key, rows, column)?;

    // A row is fresh if no earlier one with its key is newer. The last fresh one wins.
    let mut winners: HashMap<&str, usize> = HashMap::with_capacity(total);
    let mut fresh = vec![false; total];
    for (row, text) in key.texts.iter().enumerate() {
        let winner = winners.entry(text).or_insert(row);
        if !is_older(&versions[row], &versions[*winner]) {
            (*winner, fresh[row]) = (row, true);
        }
    }
    // In key order, so that two runs do not each hold a row that the other waits for.
    let picked = winners.values().copied().sorted_by_key(|&row| &key.texts[row]).collect_vec();
    let mut upsert = insert::statement(Scope::new(schema, now).with_rows(total, &picked), table, rows)?;
    upsert.on_conflict(on_conflict).returning(scope::returning(&key.columns));

    // The upsert tells whether a winner was stale. For the fresh rows before it, it cannot.
    let superseded = (0..total)
        .filter(|&row| fresh[row])
        .map(|row| (row, winners[key.texts[row].as_str()]))
        .filter(|(row, winner)| row != winner)
        .collect_vec();
    if !superseded.is_empty() {
        let contested = superseded.iter().map(|&(_, winner)| winner).unique().collect_vec();
        let stored = stored_versions(conn, table, &key, column, &contested).await?;
        for (row, winner) in superseded {
            fresh[row] = !stored.get(&winner).is_some_and(|stored| is_older(&versions[row], stored));
        }
    }

    let mut written = vec![false; total];
    for winner in key.find(&scope::fetch(conn, upsert, &key.columns).await?, &picked)? {
        written[winner] = true;
    }
    Ok((0..total).map(|row| fresh[row] && written[winners[key.texts[row].as_str()]]).collect())
}

fn is_older(version: &Value, than: &Value) -> bool {
    version.compare_version(than).is_some_and(|order| order.is_lt())
}

fn versions(column: &Column, rows: &[Series]) -> Result<Vec<Value>> {
    let label = &column.label;
    require!(
        matches!(column.kind(), Kind::Integer | Kind::Date | Kind::Instant),
        "the version `{label}` must hold integers, dates or instants"
    );
    let series = rows.iter().find(|series| series.column == column.live.name);
    let values = &series.ok_or_else(|| invalid!("the rows lack `{label}`, their version"))?.values;
    require!(!values.contains(&Value::Null), "the version `{label}` cannot be null");
    // Rounded, it could not be told from an older one.
    let step = match &column.format {
        Some(TimeFormat::Epoch(unit)) => unit.micros(),
        _ => column.live.second_digits.map_or(1, |digits| 10_i64.pow(6_u32.saturating_sub(digits))),
    };
    if let Some(at) =
        values.iter().find(|value| matches!(value, Value::Instant(at) if at.timestamp_micros() % step != 0))
    {
        return Err(invalid!("`{label}` cannot hold the version {at} exactly: give the column more precision").into());
    }
    if let (Dialect::Postgres, Some(TimeFormat::Local(zone))) = (column.dialect, &column.format) {
        // Stored, it would look an hour newer than it is, and newer rows would be ignored.
        let ambiguous =
            values.iter().find(|value| matches!(**value, Value::Instant(at) if zone.latest(zone.local(at)) != at));
        if let Some(at) = ambiguous {
            return Err(invalid!(
                "`{label}` has no zone, so it cannot tell {at} from the hour after it: make it a timestamptz"
            )
            .into());
        }
    }
    Ok(values.iter().map(|value| column.fit(value.clone())).try_collect()?)
}

fn on_conflict(table: &Table, key: &Key<'_>, rows: &[Series], version: &Column) -> Result<OnConflict> {
    let is_key = |name: &str| key.columns.iter().any(|column| column.live.name == name);
    require!(!is_key(&version.live.name), "the version `{}` cannot be part of the key", version.label);
    for column in &key.columns {
        let many_spellings = column.dialect == Dialect::Sqlite && column.kind() == Kind::Instant;
        require!(
            !many_spellings,
            "SQLite cannot tell that two times are one key, so `{}` cannot be the key of an upsert",
            column.label
        );
    }
    let mut on_conflict = OnConflict::columns(key.columns.iter().map(|column| column.name()));
    for series in rows.iter().filter(|series| !is_key(&series.column)) {
        let column = table.column(&series.column, Access::Update)?;
        write::refuse_machine(column)?;
        on_conflict.update_column(column.name());
    }
    let (stored, new) = (version.compared(version.of(MAIN)), version.compared(version.of("excluded")));
    on_conflict.action_and_where(version.of(MAIN).is_null().or(stored.lte(new)));
    Ok(on_conflict)
}

/// Locks the stored rows that have the keys of `rows`, and reads their versions.
async fn stored_versions(
    conn: &mut Conn,
    table: &Table,
    key: &Key<'_>,
    version: &Column,
    rows: &[usize],
) -> Result<HashMap<usize, Value>> {
    let columns = key.columns.iter().copied().chain([version]).collect_vec();
    let wanted = key.values.iter().map(|values| rows.iter().map(|&row| values[row].clone()).collect()).collect();
    let mut select = Query::select();
    select
        .exprs(columns.iter().map(|column| column.output(column.of(MAIN))))
        .from(table.reference(MAIN))
        .and_where(table.has_key(wanted)?)
        .lock(LockType::NoKeyUpdate);
    let mut stored = scope::fetch(conn, select, &columns).await?;
    let found = key.find(&stored, rows)?;
    Ok(found.into_iter().zip(stored.pop().unwrap_or_default()).collect())
}
