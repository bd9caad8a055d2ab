//! Makes one statement of consecutive writes that differ only in their values, and return nothing.
//!
//! Writes are merged only if the result is the same as one by one, so each row must be independent of the others.

use super::insert::insert;
use crate::{
    db::{Conn, catalogue::Index},
    domain::{
        data::{
            filter::{Comparator, Filter, Operand},
            operation::{Action, Change, Columns, Insertion, Mutation, Series},
            value::{Kind, Value},
        },
        time::Timestamp,
    },
    tables::{Result, Schema, change_if, key::row_count, schema::Table},
};

const MAX_BYTES: usize = 1 << 20;

/// One write or more that have not been sent.
pub struct Merged {
    shape: Shape,
    /// What fills the shape's holes, in their order.
    values: Columns,
    bytes: usize,
}

/// A write with its values taken out.
#[derive(PartialEq)]
enum Shape {
    Insert(Insertion),
    /// The key's holes come first.
    Change(Mutation),
}

impl Merged {
    fn new(shape: Shape, values: Columns) -> Self {
        Self { shape, bytes: values.iter().flatten().map(Value::size).sum(), values }
    }

    pub fn can_take(schema: &Schema, insertion: &Insertion) -> bool {
        let is_plain = schema.table(&insertion.table).is_ok_and(|table| !table.live.is_entangled);
        is_plain && insertion.returning.is_empty() && row_count(&insertion.rows).is_ok()
    }

    pub fn of_insertion(mut insertion: Insertion) -> Self {
        let values = insertion.rows.iter_mut().map(|series| std::mem::take(&mut series.values)).collect();
        Self::new(Shape::Insert(insertion), values)
    }

    /// Starts from an update. `None` unless its filter names one row by its key, and looks at no other.
    pub fn of_mutation(schema: &Schema, mutation: &Mutation) -> Option<Self> {
        let table = schema.table(&mutation.table).ok().filter(|table| !table.live.is_entangled)?;
        let Action::Update { set, step } = &mutation.action else { return None };
        let mut changed_columns = set.iter().map(|set| &set.column).chain(step.iter().map(|step| &step.column));
        if changed_columns.any(|column| is_contested(table, column)) {
            return None;
        }
        let key = table.key().ok()?;
        let mut conditions = Vec::new();
        flatten(&mutation.filter, &mut conditions)?;
        let mut values = Vec::new();
        for column in key.iter().map(|column| (&column.live.name, column.kind())) {
            let (index, value) =
                conditions.iter().enumerate().find_map(|(index, condition)| Some((index, pins(condition, column)?)))?;
            values.push(vec![value]);
            conditions.remove(index);
        }
        let mut shape = Mutation {
            table: mutation.table.clone(),
            filter: Filter::All(conditions),
            action: mutation.action.clone(),
        };
        for operand in operands(&mut shape) {
            match operand {
                Operand::Value(value) => values.push(vec![std::mem::replace(value, Value::Null)]),
                Operand::Each(_) => return None,
                _ => {}
            }
        }
        Some(Self::new(Shape::Change(shape), values))
    }

    /// Takes a later write, or gives it back if it has another shape or there is no room.
    pub fn absorb(&mut self, later: Self, max_rows: u32) -> Option<Self> {
        let bytes = self.bytes + later.bytes;
        let rows = self.values[0].len() + later.values[0].len();
        let fits = bytes <= MAX_BYTES && rows <= max_rows as usize;
        if !fits || self.shape != later.shape {
            return Some(later);
        }
        self.bytes = bytes;
        for (values, more) in self.values.iter_mut().zip(later.values) {
            values.extend(more);
        }
        None
    }

    pub async fn send(self, conn: &mut Conn, schema: &Schema, now: Timestamp) -> Result<()> {
        let mut values = self.values.into_iter();
        match self.shape {
            Shape::Insert(mut insertion) => {
                for (series, values) in insertion.rows.iter_mut().zip(values) {
                    series.values = values;
                }
                insert(conn, schema, now, &insertion).await.map(drop)
            }
            Shape::Change(mut mutation) => {
                let key = schema.table(&mutation.table)?.key.iter().cloned();
                let key: Vec<_> = key.zip(&mut values).map(|(column, values)| Series { column, values }).collect();
                let holes = operands(&mut mutation).filter(|operand| matches!(operand, Operand::Value(_)));
                for (operand, values) in holes.zip(values) {
                    *operand = Operand::Each(values);
                }
                change_if(conn, schema, now, &mutation, &key).await.map(drop)
            }
        }
    }
}

/// Whether the value that one row gets can decide whether another may have its own.
fn is_contested(table: &Table, column: &str) -> bool {
    let covers = |index: &Index| {
        index.predicate.contains(column) || index.columns.iter().any(|name| name == column || name.is_empty())
    };
    table.live.indexes.iter().any(|index| index.constrains && covers(index))
}

/// Lists the conditions that must all hold, if each is a plain one.
fn flatten(filter: &Filter, conditions: &mut Vec<Filter>) -> Option<()> {
    match filter {
        Filter::All(filters) => return filters.iter().try_for_each(|filter| flatten(filter, conditions)),
        Filter::Any(_) | Filter::Not(_) | Filter::Exists { .. } => return None,
        plain => conditions.push(plain.clone()),
    }
    Some(())
}

/// The value that a condition asks of a key's column. Text will not do: a collation may take two
/// spellings for one key, and one statement changes a row only once.
fn pins(condition: &Filter, (name, kind): (&String, Kind)) -> Option<Value> {
    let Filter::Compare { column, comparator: Comparator::Eq, operand: Operand::Value(value) } = condition else {
        return None;
    };
    let has_one_spelling = matches!(kind, Kind::Integer | Kind::Uuid | Kind::Date);
    (column == name && *value != Value::Null && has_one_spelling).then(|| value.clone())
}

/// The operands of a mutation whose filter has been flattened.
fn operands(mutation: &mut Mutation) -> impl Iterator<Item = &mut Operand> {
    let conditions = if let Filter::All(conditions) = &mut mutation.filter { &mut conditions[..] } else { &mut [] };
    let set = if let Action::Update { set, .. } = &mut mutation.action { &mut set[..] } else { &mut [] };
    let compared = conditions.iter_mut().filter_map(|condition| match condition {
        Filter::Compare { operand, .. } => Some(operand),
        _ => None,
    });
    compared.chain(set.iter_mut().map(|set| match &mut set.change {
        Change::To(operand) | Change::Add(operand) => operand,
    }))
}
