//! Conditions on rows.

use serde::{Deserialize, Serialize};

use super::value::Value;
use crate::domain::{Invalid, invalid, require};

const MAX_TERMS: usize = 256;
/// The deepest nesting of a filter that a host's own limit can be raised to.
const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Filter {
    Compare {
        column: String,
        comparator: Comparator,
        operand: Operand,
    },
    OneOf {
        column: String,
        values: Vec<Value>,
    },
    IsNull {
        column: String,
    },
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    Exists {
        table: String,
        filter: Box<Filter>,
    },
    /// The condition of a job's deadline, as an admin has written it. No guest can make one.
    Sql(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Comparator {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Comparator {
    pub fn sign(self) -> &'static str {
        match self {
            Self::Eq => "=",
            Self::Ne => "<>",
            Self::Lt => "<",
            Self::Le => "<=",
            Self::Gt => ">",
            Self::Ge => ">=",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operand {
    Value(Value),
    /// One value for each row of an update by key.
    Each(Vec<Value>),
    Column(String),
    /// A column of the row that encloses an `exists`.
    Outer(String),
    Now,
}

/// A step of a filter in postfix order, the form in which it crosses the WIT boundary.
#[derive(Debug)]
pub enum Term {
    Leaf(Filter),
    All(usize),
    Any(usize),
    Not,
    Exists(String),
}

impl Filter {
    pub fn depth(&self) -> u32 {
        let below = match self {
            Self::All(filters) | Self::Any(filters) => filters.iter().map(Self::depth).max().unwrap_or(0),
            Self::Not(filter) | Self::Exists { filter, .. } => filter.depth(),
            _ => 0,
        };
        1 + below
    }

    /// The columns that every matching row has certain values in, with those values.
    pub fn pinned(&self) -> Vec<(String, Vec<Value>)> {
        match self {
            Self::All(filters) => filters.iter().flat_map(Self::pinned).collect(),
            Self::Compare { column, comparator: Comparator::Eq, operand: Operand::Value(value) } => {
                vec![(column.clone(), vec![value.clone()])]
            }
            Self::OneOf { column, values } => vec![(column.clone(), values.clone())],
            Self::IsNull { column } => vec![(column.clone(), vec![Value::Null])],
            _ => Vec::new(),
        }
    }

    /// Whether the filter may look into a table that passes this test.
    pub fn reads(&self, test: &impl Fn(&str) -> bool) -> bool {
        match self {
            Self::Exists { table, filter } => test(table) || filter.reads(test),
            Self::All(filters) | Self::Any(filters) => filters.iter().any(|filter| filter.reads(test)),
            Self::Not(filter) => filter.reads(test),
            Self::Sql(_) => true,
            Self::Compare { .. } | Self::OneOf { .. } | Self::IsNull { .. } => false,
        }
    }

    /// Whether the filter looks at a column of this name, in any table.
    pub fn names(&self, name: &str) -> bool {
        match self {
            Self::All(filters) | Self::Any(filters) => filters.iter().any(|filter| filter.names(name)),
            Self::Not(filter) | Self::Exists { filter, .. } => filter.names(name),
            Self::Compare { operand: Operand::Column(other) | Operand::Outer(other), .. } if other == name => true,
            Self::Compare { column, .. } | Self::OneOf { column, .. } | Self::IsNull { column } => column == name,
            Self::Sql(sql) => sql.contains(name),
        }
    }

    /// Whether every matching row has one certain value in this column.
    pub fn fixes(&self, name: &str) -> bool {
        match self {
            Self::All(filters) => filters.iter().any(|filter| filter.fixes(name)),
            Self::Compare { column, comparator: Comparator::Eq, operand: Operand::Value(_) } => column == name,
            _ => false,
        }
    }

    /// The length of a list of values, of which every matching row has one in this column.
    pub fn listed(&self, name: &str) -> Option<usize> {
        match self {
            Self::All(filters) => filters.iter().filter_map(|filter| filter.listed(name)).min(),
            Self::OneOf { column, values } if column == name => Some(values.len()),
            _ => None,
        }
    }

    /// Whether every matching row has a value of the enclosing row's in this column.
    pub fn joins_on(&self, name: &str) -> bool {
        match self {
            Self::All(filters) => filters.iter().any(|filter| filter.joins_on(name)),
            Self::Compare { column, comparator: Comparator::Eq, operand: Operand::Outer(_) } => column == name,
            _ => false,
        }
    }

    pub fn from_postfix(terms: Vec<Term>) -> Result<Self, Invalid> {
        require!(terms.len() <= MAX_TERMS, "a filter may have {MAX_TERMS} terms, not {}", terms.len());
        let mut stack: Vec<(Self, usize)> = Vec::new();
        for term in terms {
            let arity = match term {
                Term::Leaf(_) => 0,
                Term::All(count) | Term::Any(count) => count,
                Term::Not | Term::Exists(_) => 1,
            };
            let start = stack.len().checked_sub(arity).ok_or_else(|| invalid!("a filter's operator lacks operands"))?;
            let (mut operands, depths): (Vec<_>, Vec<_>) = stack.drain(start..).unzip();
            let depth = depths.into_iter().max().unwrap_or(0) + 1;
            require!(depth <= MAX_DEPTH, "a filter may be nested {MAX_DEPTH} levels deep");
            let filter = match term {
                Term::Leaf(leaf) => leaf,
                Term::All(_) => Self::All(operands),
                Term::Any(_) => Self::Any(operands),
                Term::Not => Self::Not(Box::new(operands.remove(0))),
                Term::Exists(table) => Self::Exists { table, filter: Box::new(operands.remove(0)) },
            };
            stack.push((filter, depth));
        }
        require!(stack.len() <= 1, "a filter leaves {} conditions that no `all` or `any` joins", stack.len());
        Ok(stack.pop().map_or(Self::All(Vec::new()), |(filter, _)| filter))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn null(column: &str) -> Filter {
        Filter::IsNull { column: column.into() }
    }

    #[test]
    fn builds_the_tree_in_order() {
        let terms =
            vec![Term::Leaf(null("a")), Term::Leaf(null("b")), Term::Leaf(null("c")), Term::Any(2), Term::All(2)];
        let tree = Filter::All(vec![null("a"), Filter::Any(vec![null("b"), null("c")])]);
        assert_eq!(Filter::from_postfix(terms), Ok(tree));
    }

    #[test]
    fn refuses_malformed_and_deep_filters() {
        let refusal = |terms| Filter::from_postfix(terms).unwrap_err().0;
        assert!(refusal(vec![Term::Not]).contains("lacks operands"));
        assert!(refusal(vec![Term::Leaf(null("a")), Term::Leaf(null("b"))]).contains("leaves 2"));
        let deep = [Term::Leaf(null("a"))].into_iter().chain((0..MAX_DEPTH).map(|_| Term::Not));
        assert!(refusal(deep.collect()).contains("nested"));
    }
}
