//! Carries out a guest's `upsert-if-newer`.
//!
//! A statement can change a row only once, so of a key's rows only the one that would be left
//! standing is written: the newest, and of equals the last.

use std::collections::HashMap;

use itertools::Itertools;
use sea_query::{Expr, ExprTrait};

use super::{change::refuse_machine, insert::NewRows, strategy};
use crate::{
    db::{Conn, IfLocked},
    domain::{
        data::{
            operation::Series,
            time_format::TimeFormat,
            value::{Kind, Value},
        },
        invalid,
        plugin::manifest::Access,
        require,
        time::Timestamp,
    },
    tables::{
        Result, expression,
        expression::MAIN,
        key::Key,
        schema::{Schema, Table, column::Column},
    },
};

/// An upsert of rows whose keys are distinct, whichever statements then carry it out.
pub(super) struct Upsert<'a> {
    pub rows: NewRows<'a>,
    pub key: &'a Key<'a>,
    /// The indexes of the rows to write.
    pub picked: Vec<usize>,
    /// The columns that a stored row takes over from a newer one.
    pub updated: Vec<&'a Column>,
    pub version: &'a Column,
}

/// Tells of each row whether it was written, or would have been if the rows had been written one by one.
pub async fn upsert_if_newer(
    conn: &mut Conn,
    schema: &Schema,
    now: Timestamp,
    table: &str,
    series: &[Series],
    version: &str,
) -> Result<Vec<bool>> {
    let table = schema.table(table)?;
    let key = Key::of(table, series)?;
    let version = table.column(version, Access::Read)?;
    let versions = versions(version, series)?;
    let total = versions.len();
    let updated = updated_columns(table, &key, series, version)?;

    // A row is fresh if no earlier one with its key is newer. The last fresh one wins.
    let mut winners: HashMap<&str, usize> = HashMap::with_capacity(total);
    let mut fresh = vec![false; total];
    for (row, text) in key.texts.iter().enumerate() {
        let winner = winners.entry(text).or_insert(row);
        if !is_older(&versions[row], &versions[*winner]) {
            *winner = row;
            fresh[row] = true;
        }
    }
    // The rows are written in key order, so that two runs do not each hold a row that the other waits for.
    let picked = winners.values().copied().sorted_by_key(|&row| &key.texts[row]).collect_vec();
    let rows = NewRows { schema, now, table, series, count: total };
    let upsert = Upsert { rows, key: &key, picked, updated, version };

    // The upsert tells whether a winner was stale. For the fresh rows before it, it cannot.
    let superseded = (0..total)
        .filter(|&row| fresh[row])
        .map(|row| (row, winners[key.texts[row].as_str()]))
        .filter(|(row, winner)| row != winner)
        .collect_vec();
    if !superseded.is_empty() {
        let contested = superseded.iter().map(|&(_, winner)| winner).unique().collect_vec();
        let stored = upsert.lock_stored(conn, &contested).await?;
        for (row, winner) in superseded {
            fresh[row] = !stored.get(&winner).is_some_and(|stored| is_older(&versions[row], stored));
        }
    }

    let mut written = vec![false; total];
    for winner in strategy(conn).upsert(conn, &upsert).await? {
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
    // A version that the column rounds could not be told from an older one.
    let step = match &column.format {
        Some(TimeFormat::Epoch(unit)) => unit.micros(),
        _ => column.live.second_digits.map_or(1, |digits| 10_i64.pow(6_u32.saturating_sub(digits))),
    };
    let is_too_precise = |value: &Value| matches!(value, Value::Instant(at) if at.timestamp_micros() % step != 0);
    if let Some(at) = values.iter().find(|value| is_too_precise(value)) {
        return Err(invalid!("`{label}` cannot hold the version {at} exactly: give the column more precision").into());
    }
    values.iter().try_for_each(|version| column.codec.check_version(version, label))?;
    Ok(values.iter().map(|value| column.fit(value.clone())).try_collect()?)
}

fn updated_columns<'a>(
    table: &'a Table,
    key: &Key<'_>,
    series: &[Series],
    version: &Column,
) -> Result<Vec<&'a Column>> {
    let is_key = |name: &str| key.columns.iter().any(|column| column.live.name == name);
    require!(!is_key(&version.live.name), "the version `{}` cannot be part of the key", version.label);
    for column in &key.columns {
        column.codec.check_upsert_key(&column.label)?;
    }
    let mut updated = Vec::new();
    for series in series.iter().filter(|series| !is_key(&series.column)) {
        let column = table.column(&series.column, Access::Update)?;
        refuse_machine(column)?;
        updated.push(column);
    }
    Ok(updated)
}

impl Upsert<'_> {
    /// The condition that the stored row is not newer than a version in the compared form.
    pub fn is_not_newer(&self, than: Expr) -> Expr {
        self.version.of(MAIN).is_null().or(self.version.compared(MAIN).lte(than))
    }

    /// Locks the stored rows that have the keys of the rows at these indexes, and reads their versions.
    pub async fn lock_stored(&self, conn: &mut Conn, rows: &[usize]) -> Result<HashMap<usize, Value>> {
        let columns = self.key.columns.iter().copied().chain([self.version]).collect_vec();
        let mut select = self.rows.table.select_by_key(&columns, self.key.pick(rows))?;
        self.rows.table.lock_by_key(&mut select, IfLocked::GiveWay);
        let mut stored = expression::fetch(conn, select, &columns).await?;
        let found = self.key.find(&stored, rows)?;
        Ok(found.into_iter().zip(stored.pop().unwrap_or_default()).collect())
    }
}
