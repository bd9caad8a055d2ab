//! What a guest asks of the application's tables.

use super::{
    filter::{Filter, Operand},
    value::Value,
};

/// Rows by column: one list for each column, each with one value for each row.
pub type Columns = Vec<Vec<Value>>;

#[derive(Debug, Clone, PartialEq)]
pub struct Series {
    pub column: String,
    pub values: Vec<Value>,
}

#[derive(Debug)]
pub struct Order {
    pub column: String,
    pub descending: bool,
}

#[derive(Debug)]
pub enum Output {
    Column(String),
    Count,
    Sum(String),
    Min(String),
    Max(String),
}

impl Output {
    pub fn plain(&self) -> Option<&String> {
        if let Self::Column(name) = self { Some(name) } else { None }
    }
}

#[derive(Debug)]
pub struct Selection {
    pub table: String,
    /// With an aggregate among them, the plain columns form the groups.
    pub outputs: Vec<Output>,
    pub filter: Filter,
    pub order: Vec<Order>,
    pub after: Vec<Value>,
    pub first_per: Vec<String>,
    pub limit: Option<u32>,
    pub lock: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Change {
    To(Operand),
    Add(Operand),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Assignment {
    pub column: String,
    pub change: Change,
}

/// A move along an edge of a column's state machine.
#[derive(Debug, Clone, PartialEq)]
pub struct Step {
    pub column: String,
    pub source: String,
    pub target: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Action {
    Update { set: Vec<Assignment>, step: Option<Step> },
    Delete,
}

/// A change to the rows that meet a filter.
#[derive(Debug, Clone, PartialEq)]
pub struct Mutation {
    pub table: String,
    pub filter: Filter,
    pub action: Action,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Insertion {
    pub table: String,
    pub rows: Vec<Series>,
    pub ignore_conflicts: bool,
    pub returning: Vec<String>,
}

/// A compare-and-swap on a plugin's own state. `None` stands for no entry.
#[derive(Debug)]
pub struct Swap {
    pub key: String,
    pub expected: Option<String>,
    pub new: Option<String>,
}
