//! Random filters, with SQL's three truth values.

use std::cmp::Ordering;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{COLUMNS, Cell, Row, spell};

type Holds = fn(Ordering) -> bool;

const COMPARATORS: [(&str, Holds); 6] = [
    ("Eq", Ordering::is_eq),
    ("Ne", Ordering::is_ne),
    ("Lt", Ordering::is_lt),
    ("Le", Ordering::is_le),
    ("Gt", Ordering::is_gt),
    ("Ge", Ordering::is_ge),
];

pub enum Operand {
    Value(Cell),
    Each(Vec<Cell>),
    Column(usize),
    Outer(usize),
}

pub enum Filter {
    Compare(usize, usize, Operand),
    OneOf(usize, Vec<Cell>),
    IsNull(usize),
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Exists(Box<Filter>),
}

/// What a filter or an operand can refer to.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub table: &'a [Row],
    pub row: &'a Row,
    pub outer: &'a Row,
    /// The index of the call's row.
    pub input: usize,
}

pub fn random_cell(random: &mut Rng) -> Cell {
    Some(random.i64(0..4)).filter(|_| random.u32(0..6) > 0)
}

impl Operand {
    /// A random operand for `column`. `inputs` is the number of the call's rows, if it has any.
    pub fn random(random: &mut Rng, column: usize, inputs: Option<usize>, inside: bool) -> Self {
        let sibling = [0, 4, 3, 2, 1, 5][column];
        match (random.u32(0..5), inputs) {
            (0, _) => Self::Column(sibling),
            (1 | 2, _) if inside => Self::Outer(column),
            (1 | 2, Some(count)) => Self::Each((0..count).map(|_| random_cell(random)).collect()),
            _ => Self::Value(random_cell(random)),
        }
    }

    pub fn value(&self, context: Context<'_>) -> Cell {
        match self {
            Self::Value(cell) => *cell,
            Self::Each(cells) => cells[context.input],
            Self::Column(column) => context.row[*column],
            Self::Outer(column) => context.outer[*column],
        }
    }

    pub fn to_json(&self, column: usize) -> Value {
        match self {
            Self::Value(cell) => json!({"Value": spell(column, *cell)}),
            Self::Each(cells) => json!({"Each": cells.iter().map(|cell| spell(column, *cell)).collect::<Value>()}),
            Self::Column(other) => json!({"Column": COLUMNS[*other]}),
            Self::Outer(other) => json!({"Outer": COLUMNS[*other]}),
        }
    }
}

impl Filter {
    pub fn random(random: &mut Rng, inputs: Option<usize>) -> Self {
        Self::nested(random, 3, inputs, false)
    }

    fn nested(random: &mut Rng, depth: u32, inputs: Option<usize>, inside: bool) -> Self {
        let column = random.usize(..COLUMNS.len());
        let several = |random: &mut Rng| {
            (0..random.usize(0..3)).map(|_| Self::nested(random, depth - 1, inputs, inside)).collect()
        };
        match random.u32(0..if depth == 0 { 5 } else { 10 }) {
            0..3 => Self::Compare(column, random.usize(..6), Operand::random(random, column, inputs, inside)),
            3 => Self::OneOf(column, (0..random.usize(0..4)).map(|_| random_cell(random)).collect()),
            4 => Self::IsNull(column),
            5 => Self::All(several(random)),
            6 | 7 => Self::Any(several(random)),
            8 => Self::Not(Self::nested(random, depth - 1, inputs, inside).into()),
            _ => Self::Exists(Self::nested(random, depth - 1, inputs, true).into()),
        }
    }

    pub fn holds(&self, table: &[Row], row: &Row, input: usize) -> bool {
        self.truth(Context { table, row, outer: row, input }) == Some(true)
    }

    fn truth(&self, context: Context<'_>) -> Option<bool> {
        let row = context.row;
        match self {
            Self::Compare(column, comparator, operand) => {
                let ordering = row[*column]?.cmp(&operand.value(context)?);
                let (_, holds) = COMPARATORS[*comparator];
                Some(holds(ordering))
            }
            Self::OneOf(column, cells) => any(cells.iter().map(|cell| Some(row[*column]? == (*cell)?))),
            Self::IsNull(column) => Some(row[*column].is_none()),
            Self::Any(filters) => any(filters.iter().map(|filter| filter.truth(context))),
            Self::All(filters) => {
                let negations = filters.iter().map(|filter| filter.truth(context).map(|truth| !truth));
                any(negations).map(|truth| !truth)
            }
            Self::Not(filter) => filter.truth(context).map(|truth| !truth),
            Self::Exists(filter) => {
                let mut inner_rows = context.table.iter();
                Some(inner_rows.any(|inner| filter.truth(Context { row: inner, outer: row, ..context }) == Some(true)))
            }
        }
    }

    /// The filter's terms, in postfix order.
    pub fn terms(&self) -> Vec<Value> {
        let (operands, term): (&[Self], _) = match self {
            Self::Compare(column, comparator, operand) => {
                let comparator = COMPARATORS[*comparator].0;
                let operand = operand.to_json(*column);
                (&[], json!({"Compare": {"column": COLUMNS[*column], "comparator": comparator, "operand": operand}}))
            }
            Self::OneOf(column, cells) => {
                let values: Value = cells.iter().map(|cell| spell(*column, *cell)).collect();
                (&[], json!({"OneOf": {"column": COLUMNS[*column], "values": values}}))
            }
            Self::IsNull(column) => (&[], json!({"IsNull": COLUMNS[*column]})),
            Self::All(filters) => (filters, json!({"All": filters.len()})),
            Self::Any(filters) => (filters, json!({"Any": filters.len()})),
            Self::Not(filter) => (std::slice::from_ref(filter), json!("Not")),
            Self::Exists(filter) => (std::slice::from_ref(filter), json!({"Exists": "item"})),
        };
        operands.iter().flat_map(Self::terms).chain([term]).collect()
    }
}

fn any(truths: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let truths: Vec<_> = truths.collect();
    if truths.contains(&Some(true)) { Some(true) } else { (!truths.contains(&None)).then_some(false) }
}
