//! Conditions on rows.

use std::ops::Not;

use crate::{
    Column, Field, Instant, Table, Value,
    bindings::wit::query::{self, Comparator, Term},
    column::ColumnInfo,
};

/// A condition on a table's rows. As in SQL, a comparison with null is neither true nor false.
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

/// An operand, without its type.
#[derive(Debug, Clone)]
pub enum Side {
    Value(Value),
    Each(Vec<Value>),
    Column(ColumnInfo),
    Outer(ColumnInfo),
    Now,
}

/// The database's time, as an operand.
#[derive(Debug, Clone, Copy)]
pub struct Now;

/// A column of the enclosing row, as an operand inside [`Table::exists`].
#[derive(Debug)]
pub struct Outer<T>(Column<T>);

/// What a `Column<T>` can be compared with or set to: a value, another column, or [`Now`].
#[diagnostic::on_unimplemented(
    message = "a column of `{T}` cannot take a `{Self}`",
    note = "give it a `{T}`, a `Column<{T}>`, or for a time `Now`"
)]
pub trait Operand<T> {
    #[doc(hidden)]
    fn into_side(self) -> Side;
}

macro_rules! operands {
    ($(<$($generic:ident)?> $type:ty => $($target:ty),+ => |$this:pat_param| $side:expr;)+) => {$(
        operands!(@each <$($generic)?> $type => [$($target),+] => |$this| $side);
    )+};
    (@each <$($generic:ident)?> $type:ty => [$target:ty $(, $more:ty)*] => |$this:pat_param| $side:expr) => {
        impl<$($generic: Field)?> Operand<$target> for $type {
            fn into_side(self) -> Side {
                let $this = self;
                $side
            }
        }
        operands!(@each <$($generic)?> $type => [$($more),*] => |$this| $side);
    };
    (@each <$($generic:ident)?> $type:ty => [] => |$this:pat_param| $side:expr) => {};
}

operands! {
    <T> T => T, Option<T> => |value| Side::Value(value.into_value());
    <> &str => String, Option<String> => |text| Side::Value(Value::Text(text.to_owned()));
    <> Now => Instant, Option<Instant> => |_| Side::Now;
    <T> Column<T> => T, Option<T> => |column| Side::Column(column.info);
    <T> Outer<T> => T, Option<T> => |Outer(column)| Side::Outer(column.info);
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

    /// `IN`
    pub fn one_of(self, values: impl IntoIterator<Item: Into<T>>) -> Filter {
        Filter(Node::OneOf(self.info, values.into_iter().map(|value| value.into().into_value()).collect()))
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
    /// Matches every row.
    pub fn all() -> Self {
        Self(Node::All(Vec::new()))
    }

    /// Both hold.
    pub fn and(self, other: Self) -> Self {
        Self(Node::All(match self.0 {
            Node::All(nodes) => nodes.into_iter().chain([other.0]).collect(),
            node => vec![node, other.0],
        }))
    }

    /// Either holds.
    pub fn or(self, other: Self) -> Self {
        Self(Node::Any(match self.0 {
            Node::Any(nodes) => nodes.into_iter().chain([other.0]).collect(),
            node => vec![node, other.0],
        }))
    }

    pub(crate) fn compare(column: ColumnInfo, comparator: Comparator, side: Side) -> Self {
        Self(Node::Compare(column, comparator, side))
    }

    pub(crate) fn into_wit(self, table: Table) -> query::Filter {
        let mut terms = Vec::new();
        self.0.write(table, table, &mut terms);
        terms
    }
}

impl Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self(Node::Not(Box::new(self.0)))
    }
}

impl Node {
    fn write(self, table: Table, outer: Table, terms: &mut Vec<Term>) {
        let mut operands = |nodes: Vec<Self>| {
            nodes.into_iter().map(|node| node.write(table, outer, terms)).fold(0, |count, ()| count + 1)
        };
        let term = match self {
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
            Self::All(nodes) => Term::All(operands(nodes)),
            Self::Any(nodes) => Term::Any(operands(nodes)),
            Self::Not(node) => {
                node.write(table, outer, terms);
                Term::Not
            }
            Self::Exists(inner, node) => {
                node.write(inner, table, terms);
                Term::Exists(inner.0.to_owned())
            }
        };
        terms.push(term);
    }
}

impl Side {
    pub(crate) fn into_wit(self, table: Table, outer: Table) -> query::Operand {
        match self {
            Self::Value(value) => query::Operand::Value(value.into_wit()),
            Self::Each(values) => query::Operand::Each(values.into_iter().map(Value::into_wit).collect()),
            Self::Column(column) => query::Operand::Column(column.name_in(table)),
            Self::Outer(column) => query::Operand::Outer(column.name_in(outer)),
            Self::Now => query::Operand::Now,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic(expected = "`seat.id` is used where a column of `hold` is needed")]
    fn a_column_of_another_table_is_not_taken_for_its_namesake() {
        Table::named("seat").column::<i64>("id").eq(1).into_wit(Table::named("hold"));
    }
}
