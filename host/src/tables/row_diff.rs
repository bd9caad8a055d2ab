//! Follows a dry run's writes, and shows each row before and after. It shows no column that the
//! plugin may not read, but for the values that the plugin itself has given.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use sea_query::Query;
use serde::Serialize;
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

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct RowChange {
    pub table: String,
    /// Null for a new row, and for one that was updated in a table that has no key.
    #[schema(value_type = Option<Object>)]
    pub before: Option<Row>,
    /// Null for a row that was deleted.
    #[schema(value_type = Option<Object>)]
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
    seen: Vec<RowChange>,
    shown: usize,
    /// Writes to rows beyond those that are shown.
    pub left_out: usize,
}

impl Given<'_> {
    /// For the row at this index of the call, if that is known.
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
    pub fn marks(schema: &Schema, table: &str) -> Result<Vec<String>> {
        let table = schema.table(table)?;
        Ok(if table.key.is_empty() { readable(table) } else { table.key.clone() })
    }

    /// Takes the [`marks`](Self::marks) that a write has returned.
    pub fn note_marks(&mut self, schema: &Schema, table: &str, marks: Columns, given: Given<'_>) -> Result<()> {
        let table = schema.table(table)?;
        let offered = if let Given::Rows(rows) = given { rows.first().map(|series| series.values.len()) } else { None };
        let count = marks.first().map(Vec::len).or(offered).unwrap_or(1);
        for index in 0..count {
            let mark = marks.iter().map(|values| values[index].clone()).collect();
            self.note(
                table,
                mark,
                given.row((offered == Some(count)).then_some(index)),
                matches!(given, Given::Update(Action::Delete)),
            );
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
            let mark = key
                .columns
                .iter()
                .zip(&key.values)
                .map(|(column, values)| column.fit(values[index].clone()))
                .try_collect()?;
            self.note(table, mark, given.row(Some(index)), false);
        }
        Ok(())
    }

    fn note(&mut self, table: &Table, mark: Vec<Value>, mut given: Row, deleted: bool) {
        let (rows, text) =
            (self.keyed.entry(table.name.clone()).or_default(), mark.iter().map(Value::to_json).join(" "));
        if let Some((_, earlier)) = rows.get_mut(&text) {
            return earlier.extend(given);
        }
        if self.shown == MAX_ROWS {
            return self.left_out += 1;
        }
        self.shown += 1;
        if table.key.is_empty() {
            given.extend(readable(table).into_iter().zip(mark.iter().map(Value::to_json)));
            let (before, after) = if deleted { (Some(given), None) } else { (None, Some(given)) };
            self.seen.push(RowChange { table: table.name.clone(), before, after });
        } else {
            rows.insert(text, (mark, given));
        }
    }

    /// `outside` sees the rows as they were, because `tx` holds their locks and has not committed.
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
            let keys = (0..table.key.len())
                .map(|column| written.values().map(|(key, _)| key[column].clone()).collect())
                .collect();
            let text = |row: &Row| table.key.iter().map(|column| &row[column]).join(" ");
            let mut before = look_up(outside, table, &keys).await?;
            for row in look_up(tx, table, &keys).await? {
                let was = before.iter().position(|old| text(old) == text(&row)).map(|index| before.remove(index));
                let given = written.remove(&text(&row)).into_iter().flat_map(|(_, given)| given);
                changes.push(RowChange { table: name.clone(), before: was, after: Some(given.chain(row).collect()) });
            }
            changes.extend(before.into_iter().map(|gone| RowChange {
                table: name.clone(),
                before: Some(gone),
                after: None,
            }));
        }
        changes.extend(self.seen);
        for cell in changes
            .iter_mut()
            .flat_map(|change| change.before.iter_mut().chain(&mut change.after))
            .flat_map(Row::values_mut)
        {
            if let serde_json::Value::String(text) = cell {
                *text = mask(std::mem::take(text));
            }
        }
        Ok(changes)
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
        .exprs(columns.iter().map(|column| column.output(MAIN)))
        .from(table.reference(MAIN))
        .and_where(table.has_key(keys.clone())?);
    for column in table.key()? {
        select.order_by_expr(column.of(MAIN), sea_query::Order::Asc);
    }
    Ok(rows(&names, &expression::fetch(conn, select, &columns).await?).collect_vec())
}
