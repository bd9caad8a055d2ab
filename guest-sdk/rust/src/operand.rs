//! What a column is compared with or set to.

use crate::{Column, Field, Instant, Table, Value, bindings::wit::query, column::ColumnInfo};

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
pub struct Outer<T>(pub(crate) Column<T>);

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

impl Side {
    pub(crate) fn has_null(&self) -> bool {
        match self {
            Self::Value(value) => *value == Value::Null,
            Self::Each(values) => values.contains(&Value::Null),
            Self::Column(_) | Self::Outer(_) | Self::Now => false,
        }
    }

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
