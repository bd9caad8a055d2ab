//! Follows a dry run's writes, and shows each row before and after. It shows no column that the
//! plugin may not read, but for the values that the plugin itself has given.

use std::collections::BTreeMap;

use itertools::Itertools;
use sea_query::Query;
use serde::Serialize;
use serde_json::Map;

use super::{
    Result, Schema,
    schema::Table,
    scope::{self, MAIN},
};
use crate::{
    domain::{
        manifest::Access,
        operation::{Columns, Series},
        value::Value,
    },
    store::db::Conn,
};

const MAX_ROWS: usize = 1000;

type Row = Map<String, serde_json::Value>;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct RowChange {
    table: String,
    /// Null for a new row, and for one that was updated in a table that has no key.
    #[schema(value_type = Option<Object>)]
    before: Option<Row>,
    /// Null for a row that was deleted.
    #[schema(value_type = Option<Object>)]
    after: Option<Row>,
}

#[derive(Default)]
pub struct Trail {
    /// By table, the keys of the rows that were written.
    keys: BTreeMap<String, Columns>,
    /// Rows that cannot be looked up again.
    seen: Vec<RowChange>,
    writes: usize,
}

impl Trail {
    /// What a write must return to be followed: the table's key, or else all that may be read.
    pub fn marks(schema: &Schema, table: &str) -> Result<Vec<String>> {
        let table = schema.table(table)?;
        Ok(if table.key.is_empty() { readable(table) } else { table.key.clone() })
    }

    /// How many rows were written beyond those that are shown.
    pub fn left_out(&self) -> usize {
        self.writes.saturating_sub(MAX_ROWS)
    }

    /// Takes the [`marks`](Self::marks) that a write has returned.
    pub fn note_marks(&mut self, schema: &Schema, table: &str, marks: Columns, deleted: bool) -> Result<()> {
        let (table, count) = (schema.table(table)?, self.admit(marks.first().map_or(0, Vec::len)));
        if table.key.is_empty() {
            self.note_rows(&table.name, rows(&readable(table), &marks).take(count), deleted);
        } else {
            let keys = self.keys.entry(table.name.clone()).or_insert_with(|| vec![Vec::new(); marks.len()]);
            keys.iter_mut().zip(marks).for_each(|(keys, more)| keys.extend(more.into_iter().take(count)));
        }
        Ok(())
    }

    /// Takes the rows of a write by key, and which of them changed.
    pub fn note_keyed(&mut self, schema: &Schema, table: &str, rows: &[Series], changed: &[bool]) -> Result<()> {
        let key = schema.table(table)?.key.iter().filter_map(|name| rows.iter().find(|series| series.column == *name));
        let kept = |series: &Series| {
            series.values.iter().zip(changed).filter(|(_, changed)| **changed).map(|(value, _)| value.clone()).collect()
        };
        self.note_marks(schema, table, key.map(kept).collect(), false)
    }

    /// Takes the rows of an insert, and the marks that it has returned.
    pub fn note_insertion(&mut self, schema: &Schema, table: &str, given: &[Series], marks: Columns) -> Result<()> {
        let readable = readable(schema.table(table)?);
        if given.iter().all(|series| readable.contains(&series.column)) {
            return self.note_marks(schema, table, marks, false);
        }
        let (names, values): (Vec<_>, Columns) =
            given.iter().map(|series| (series.column.clone(), series.values.clone())).unzip();
        let count = self.admit(values[0].len());
        self.note_rows(table, rows(&names, &values).take(count), false);
        Ok(())
    }

    /// `outside` sees the rows as they were, because `tx` holds their locks and has not committed.
    pub async fn changes(self, tx: &mut Conn, outside: &mut Conn, schema: &Schema) -> Result<Vec<RowChange>> {
        let mut changes = Vec::new();
        for (name, keys) in self.keys {
            let table = schema.table(&name)?;
            let (mut before, after) = (look_up(outside, table, &keys).await?, look_up(tx, table, &keys).await?);
            let mut take = |after: &Row| {
                let is_same = |before: &Row| table.key.iter().all(|column| before[column] == after[column]);
                before.iter().position(is_same).map(|index| before.remove(index))
            };
            changes.extend(after.into_iter().map(|after| RowChange {
                table: name.clone(),
                before: take(&after),
                after: Some(after),
            }));
            changes.extend(before.into_iter().map(|gone| RowChange {
                table: name.clone(),
                before: Some(gone),
                after: None,
            }));
        }
        changes.extend(self.seen);
        Ok(changes)
    }

    /// Tells how many of so many rows there is room for.
    fn admit(&mut self, rows: usize) -> usize {
        let room = MAX_ROWS.saturating_sub(self.writes);
        self.writes += rows;
        rows.min(room)
    }

    fn note_rows(&mut self, table: &str, rows: impl Iterator<Item = Row>, deleted: bool) {
        self.seen.extend(rows.map(|row| {
            let (before, after) = if deleted { (Some(row), None) } else { (None, Some(row)) };
            RowChange { table: table.to_owned(), before, after }
        }));
    }
}

fn readable(table: &Table) -> Vec<String> {
    table
        .columns
        .iter()
        .filter(|column| column.access.contains(&Access::Read))
        .map(|column| column.live.name.clone())
        .collect()
}

fn rows(names: &[String], columns: &Columns) -> impl Iterator<Item = Row> {
    let cells = |index: usize| columns.iter().map(move |values| Value::to_json(&values[index]));
    (0..columns.first().map_or(0, Vec::len)).map(move |index| names.iter().cloned().zip(cells(index)).collect())
}

async fn look_up(conn: &mut Conn, table: &Table, keys: &Columns) -> Result<Vec<Row>> {
    let (names, mut select) = (readable(table), Query::select());
    let columns = table.readable(&names)?;
    select
        .exprs(columns.iter().map(|column| column.output(column.of(MAIN))))
        .from(table.reference(MAIN))
        .and_where(table.has_key(keys.clone())?);
    for column in table.key()? {
        select.order_by_expr(column.of(MAIN), sea_query::Order::Asc);
    }
    Ok(rows(&names, &scope::fetch(conn, select, &columns).await?).collect_vec())
}
