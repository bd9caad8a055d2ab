//! Follows a dry run's writes, and shows each row before and after. It shows no column that the
//! plugin may not read, but for the values that the plugin itself has given.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use sea_query::Query;
use serde_json::Map;

use super::{Result, Schema, expression, expression::MAIN, key::Key, schema::Table};
use crate::{
    db::Conn,
    domain::{
        data::{
            filter::Operand,
            operation::{Action, Change, Columns, Series},
            value::Value,
        },
        plugin::manifest::Access,
    },
};

const MAX_ROWS: usize = 1000;
const UNKNOWN: &str = "(written)";

type Row = Map<String, serde_json::Value>;

#[derive(Debug)]
pub struct RowChange {
    pub table: String,
    /// `None` for a new row, and for one that was updated in a table that has no key.
    pub before: Option<Row>,
    /// `None` for a row that was deleted.
    pub after: Option<Row>,
}

/// What a write has put into a row's columns that cannot be read back.
pub enum Given<'a> {
    Rows(&'a [Series]),
    Update(&'a Action),
}

#[derive(Default)]
pub struct RowDiff {
    /// By table and the text of the key: the key, and what the row has been given.
    keyed: BTreeMap<String, HashMap<String, (Vec<Value>, Row)>>,
    /// The rows of tables without a key, which cannot be looked up again.
    keyless: Vec<RowChange>,
    /// How many rows are followed.
    shown: usize,
    /// Writes to rows beyond those that are shown.
    pub left_out: usize,
}

impl Given<'_> {
    /// The values given to the row at this index of the call, if the index is known.
    fn row(&self, index: Option<usize>) -> Row {
        let pick = |values: &[Value]| index.and_then(|index| values.get(index)).map_or(UNKNOWN.into(), Value::to_json);
        match self {
            Self::Rows(rows) => rows.iter().map(|series| (series.column.clone(), pick(&series.values))).collect(),
            Self::Update(Action::Delete) => Row::new(),
            Self::Update(Action::Update { set, .. }) => {
                let value = |change: &Change| match change {
                    Change::To(Operand::Value(value)) => value.to_json(),
                    Change::To(Operand::Each(values)) => pick(values),
                    _ => UNKNOWN.into(),
                };
                set.iter().map(|set| (set.column.clone(), value(&set.change))).collect()
            }
        }
    }
}

impl RowDiff {
    /// What a write must return to be followed: the table's key, or else all that may be read.
    pub fn identifying_columns(schema: &Schema, table: &str) -> Result<Vec<String>> {
        let table = schema.table(table)?;
        Ok(if table.key.is_empty() { readable(table) } else { table.key.clone() })
    }

    /// Takes the [`Self::identifying_columns`] that a write has returned.
    pub fn note_returned(&mut self, schema: &Schema, table: &str, marks: Columns, given: Given<'_>) -> Result<()> {
        let table = schema.table(table)?;
        let offered = match given {
            Given::Rows(rows) => rows.first().map(|series| series.values.len()),
            Given::Update(_) => None,
        };
        let count = marks.first().map(Vec::len).or(offered).unwrap_or(1);
        // A returned row matches the offered row at its index only if the write has skipped none.
        let is_aligned = offered == Some(count);
        let is_delete = matches!(given, Given::Update(Action::Delete));
        for index in 0..count {
            let mark = marks.iter().map(|values| values[index].clone()).collect();
            self.note(table, mark, given.row(is_aligned.then_some(index)), is_delete);
        }
        Ok(())
    }

    /// Takes the rows of a write by key, and which of them changed.
    pub fn note_keyed(
        &mut self,
        schema: &Schema,
        table: &str,
        rows: &[Series],
        changed: &[bool],
        given: Given<'_>,
    ) -> Result<()> {
        let table = schema.table(table)?;
        let key = Key::of(table, rows)?;
        for index in changed.iter().positions(|&changed| changed) {
            let columns = key.columns.iter().zip(&key.values);
            let mark = columns.map(|(column, values)| column.fit(values[index].clone())).try_collect()?;
            self.note(table, mark, given.row(Some(index)), false);
        }
        Ok(())
    }

    fn note(&mut self, table: &Table, mark: Vec<Value>, mut given: Row, deleted: bool) {
        let rows = self.keyed.entry(table.name.clone()).or_default();
        let text = mark.iter().map(Value::to_json).join(" ");
        if let Some((_, earlier)) = rows.get_mut(&text) {
            earlier.extend(given);
            return;
        }
        if self.shown == MAX_ROWS {
            self.left_out += 1;
            return;
        }
        self.shown += 1;
        if table.key.is_empty() {
            given.extend(readable(table).into_iter().zip(mark.iter().map(Value::to_json)));
            let (before, after) = if deleted { (Some(given), None) } else { (None, Some(given)) };
            self.keyless.push(RowChange { table: table.name.clone(), before, after });
        } else {
            rows.insert(text, (mark, given));
        }
    }

    /// Reads each row before and after. `outside` sees the rows as they were, because `tx` holds their locks and
    /// has not committed.
    pub async fn changes(
        self,
        tx: &mut Conn,
        outside: &mut Conn,
        schema: &Schema,
        mask: impl Fn(String) -> String,
    ) -> Result<Vec<RowChange>> {
        let mut changes = Vec::new();
        for (name, mut written) in self.keyed.into_iter().filter(|(_, written)| !written.is_empty()) {
            let table = schema.table(&name)?;
            let key_column = |index: usize| written.values().map(|(key, _)| key[index].clone()).collect();
            let keys: Columns = (0..table.key.len()).map(key_column).collect();
            let key_text = |row: &Row| table.key.iter().map(|column| &row[column]).join(" ");
            let mut old_rows = look_up(outside, table, &keys).await?;
            for row in look_up(tx, table, &keys).await? {
                let key = key_text(&row);
                let before = old_rows.iter().position(|old| key_text(old) == key).map(|index| old_rows.remove(index));
                let mut after = written.remove(&key).map(|(_, given)| given).unwrap_or_default();
                after.extend(row);
                changes.push(RowChange { table: name.clone(), before, after: Some(after) });
            }
            for deleted in old_rows {
                changes.push(RowChange { table: name.clone(), before: Some(deleted), after: None });
            }
        }
        changes.extend(self.keyless);
        for change in &mut changes {
            change.mask(&mask);
        }
        Ok(changes)
    }
}

impl RowChange {
    fn mask(&mut self, mask: &impl Fn(String) -> String) {
        let rows = self.before.iter_mut().chain(&mut self.after);
        for cell in rows.flat_map(Row::values_mut) {
            if let serde_json::Value::String(text) = cell {
                *text = mask(std::mem::take(text));
            }
        }
    }
}

fn readable(table: &Table) -> Vec<String> {
    let columns = table.columns.iter().filter(|column| column.access.contains(&Access::Read));
    columns.map(|column| column.live.name.clone()).collect()
}

fn rows(names: &[String], columns: &Columns) -> impl Iterator<Item = Row> {
    let cells = |index: usize| columns.iter().map(move |values| Value::to_json(&values[index]));
    let count = columns.first().map_or(0, Vec::len);
    (0..count).map(move |index| names.iter().cloned().zip(cells(index)).collect())
}

async fn look_up(conn: &mut Conn, table: &Table, keys: &Columns) -> Result<Vec<Row>> {
    let names = readable(table);
    let mut select = Query::select();
    let columns = table.readable(&names)?;
    select
        .exprs(columns.iter().map(|column| column.output(MAIN)))
        .from(table.reference(MAIN))
        .and_where(table.has_key(keys.clone())?);
    for column in table.key()? {
        select.order_by_expr(column.of(MAIN), sea_query::Order::Asc);
    }
    let values = expression::fetch(conn, select, &columns).await?;
    Ok(rows(&names, &values).collect_vec())
}
