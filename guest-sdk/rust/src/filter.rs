//! Conditions on rows.

use std::ops::Not;

use crate::{
    Column, Error, Field, Operand, Outer, Result, Table, Value,
    bindings::wit::query::{self, Comparator, Term},
    column::ColumnInfo,
    operand::Side,
};

/// A condition on a table's rows.
///
/// As in SQL, a row whose column is null meets neither a comparison nor its opposite: see [`Column::differs_from`].
/// A call fails if its filter compares a column with `None`.
#[derive(Debug, Clone)]
#[must_use]
pub struct Filter(Node);

#[derive(Debug, Clone)]
enum Node {
    Compare(ColumnInfo, Comparator, Side),
    OneOf(ColumnInfo, Vec<Value>),
    IsNull(ColumnInfo),
    All(Vec<Node>),
    Any(Vec<Node>),
    Not(Box<Node>),
    Exists(Table, Box<Node>),
}

macro_rules! comparisons {
    ($($(#[$doc:meta])* $method:ident $comparator:ident)+) => {$(
        $(#[$doc])*
        pub fn $method(self, operand: impl Operand<T>) -> Filter {
            Filter::compare(self.info, Comparator::$comparator, operand.into_side())
        }
    )+};
}

impl<T: Field> Column<T> {
    comparisons! {
        /// `=`
        eq Eq
        /// `<>`
        ne Ne
        /// `<`
        lt Lt
        /// `<=`
        le Le
        /// `>`
        gt Gt
        /// `>=`
        ge Ge
    }

    /// `IS DISTINCT FROM`: like [`Column::ne`], but null differs from every value, and not from null.
    ///
    /// It panics if the operand is an [`Outer`] column, which the host cannot test for null.
    #[track_caller]
    pub fn differs_from(self, operand: impl Operand<T>) -> Filter {
        let unequal = |side| Filter::compare(self.info, Comparator::Ne, side);
        match operand.into_side() {
            Side::Value(Value::Null) => !self.is_null(),
            Side::Outer(_) => panic!("`differs_from` cannot take an `outer` column: use `ne` and `is_null`"),
            Side::Column(other) => {
                let other_is_null = Filter(Node::IsNull(other));
                let both_are_null = self.is_null().and(other_is_null.clone());
                let null_or_unequal = self.is_null().or(other_is_null).or(unequal(Side::Column(other)));
                null_or_unequal.and(!both_are_null)
            }
            side => self.is_null().or(unequal(side)),
        }
    }

    /// `IN`
    pub fn one_of(self, values: impl IntoIterator<Item: Into<T>>) -> Filter {
        let values = values.into_iter().map(|value| value.into().into_value()).collect();
        Filter(Node::OneOf(self.info, values))
    }

    /// `IS NULL`
    pub fn is_null(self) -> Filter {
        Filter(Node::IsNull(self.info))
    }

    /// This column of the enclosing row, for use inside [`Table::exists`].
    pub fn outer(self) -> Outer<T> {
        Outer(self)
    }
}

impl Table {
    /// Whether this table has a row that meets the filter. Write `!` before it for the opposite.
    pub fn exists(self, filter: Filter) -> Filter {
        Filter(Node::Exists(self, Box::new(filter.0)))
    }
}

impl Filter {
    /// Sets no condition, as a start for [`Filter::and`].
    ///
    /// To change every row, use [`all_rows`](crate::Update::all_rows).
    pub fn all() -> Self {
        Self(Node::All(Vec::new()))
    }

    /// Matches the rows that match both filters.
    pub fn and(self, other: Self) -> Self {
        Self(Node::All(match self.0 {
            Node::All(nodes) => nodes.into_iter().chain([other.0]).collect(),
            node => vec![node, other.0],
        }))
    }

    /// Matches the rows that match either filter.
    pub fn or(self, other: Self) -> Self {
        Self(Node::Any(match self.0 {
            Node::Any(nodes) => nodes.into_iter().chain([other.0]).collect(),
            node => vec![node, other.0],
        }))
    }

    pub(crate) fn compare(column: ColumnInfo, comparator: Comparator, side: Side) -> Self {
        Self(Node::Compare(column, comparator, side))
    }

    /// Whether the filter can hold for every row without a look at any of them.
    pub(crate) fn can_match_all_rows(&self) -> bool {
        self.0.can_always_be(true)
    }

    pub(crate) fn into_wit(self, table: Table) -> Result<query::Filter> {
        let mut terms = Vec::new();
        self.0.write(table, table, &mut terms)?;
        Ok(terms)
    }
}

impl Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self(Node::Not(Box::new(self.0)))
    }
}

impl Node {
    /// Whether the condition can evaluate to `truth` for every row, whatever the row holds.
    fn can_always_be(&self, truth: bool) -> bool {
        match (self, truth) {
            (Self::Compare(..) | Self::IsNull(_), _) => false,
            (Self::OneOf(_, values), _) => !truth && values.is_empty(),
            (Self::All(nodes), true) | (Self::Any(nodes), false) => nodes.iter().all(|node| node.can_always_be(truth)),
            (Self::All(nodes), false) | (Self::Any(nodes), true) => nodes.iter().any(|node| node.can_always_be(truth)),
            (Self::Not(node), _) => node.can_always_be(!truth),
            (Self::Exists(_, node), _) => !node.uses_outer() || (!truth && node.can_always_be(false)),
        }
    }

    fn uses_outer(&self) -> bool {
        match self {
            Self::Compare(_, _, side) => matches!(side, Side::Outer(_)),
            Self::All(nodes) | Self::Any(nodes) => nodes.iter().any(Self::uses_outer),
            Self::Not(node) => node.uses_outer(),
            Self::OneOf(..) | Self::IsNull(_) | Self::Exists(..) => false,
        }
    }

    /// Appends the terms of each node, and returns the number of nodes.
    fn write_operands(nodes: Vec<Self>, table: Table, outer: Table, terms: &mut Vec<Term>) -> Result<u32> {
        let mut count = 0;
        for node in nodes {
            node.write(table, outer, terms)?;
            count += 1;
        }
        Ok(count)
    }

    /// Appends the node's terms in postfix order: operands before their operator.
    fn write(self, table: Table, outer: Table, terms: &mut Vec<Term>) -> Result<()> {
        let term = match self {
            Self::Compare(column, _, side) if side.has_null() => return Err(compared_with_null(column)),
            Self::OneOf(column, values) if values.contains(&Value::Null) => return Err(compared_with_null(column)),
            Self::Compare(column, _, Side::Column(other))
                if (column.table, column.name) == (other.table, other.name) =>
            {
                return Err(Error::retry(format_args!("`{column}` is compared with itself")));
            }
            Self::Compare(column, comparator, side) => Term::Compare(query::Comparison {
                column: column.name_in(table),
                comparator,
                operand: side.into_wit(table, outer),
            }),
            Self::OneOf(column, values) => Term::OneOf(query::Membership {
                column: column.name_in(table),
                values: values.into_iter().map(Value::into_wit).collect(),
            }),
            Self::IsNull(column) => Term::IsNull(column.name_in(table)),
            Self::All(nodes) => Term::All(Self::write_operands(nodes, table, outer, terms)?),
            Self::Any(nodes) => Term::Any(Self::write_operands(nodes, table, outer, terms)?),
            Self::Not(node) => {
                node.write(table, outer, terms)?;
                Term::Not
            }
            Self::Exists(inner, node) => {
                node.write(inner, table, terms)?;
                Term::Exists(inner.0.to_owned())
            }
        };
        terms.push(term);
        Ok(())
    }
}

fn compared_with_null(column: ColumnInfo) -> Error {
    Error::retry(format_args!(
        "`{column}` is compared with null, which matches no row: for SQL's `is null`, use `is_null()`"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "`seat.id` is used where a column of `hold` is needed")]
    fn a_column_of_another_table_is_not_taken_for_its_namesake() {
        Table::named("seat").column::<i64>("id").eq(1).into_wit(Table::named("hold")).unwrap();
    }
}
