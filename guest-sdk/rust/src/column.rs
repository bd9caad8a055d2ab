//! Names for the application's tables and columns.

use std::{fmt, marker::PhantomData};

use crate::{Field, Kind, bindings::wit::read::Output};

/// One of the application's tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Table(pub(crate) &'static str);

/// A column whose values are read and written as `T`.
#[derive(Debug)]
pub struct Column<T> {
    pub(crate) info: ColumnInfo,
    holds: PhantomData<fn() -> T>,
}

/// A column, without its type.
#[derive(Debug, Clone, Copy)]
pub struct ColumnInfo {
    pub(crate) table: Table,
    pub(crate) name: &'static str,
    pub(crate) kind: Option<Kind>,
    pub(crate) aggregate: Option<fn(String) -> Output>,
}

impl Table {
    /// Names a table as the database spells it, without quotes. On PostgreSQL it may be `schema.table`.
    pub const fn named(name: &'static str) -> Self {
        Self(name)
    }

    /// Names one of the table's columns.
    pub const fn column<T: Field>(self, name: &'static str) -> Column<T> {
        Column { info: ColumnInfo { table: self, name, kind: T::KIND, aggregate: None }, holds: PhantomData }
    }
}

impl ColumnInfo {
    /// The column's bare name. Panics unless it is a plain column of `table`.
    ///
    /// The host takes bare names, and many tables have an `id`: a column of the wrong table would
    /// mean another column without any error.
    pub(crate) fn name_in(self, table: Table) -> String {
        assert!(
            self.table == table,
            "`{}.{}` is used where a column of `{}` is needed",
            self.table.0,
            self.name,
            table.0
        );
        assert!(self.aggregate.is_none(), "an aggregate of `{}.{}` can only be selected", table.0, self.name);
        self.name.to_owned()
    }
}

impl fmt::Display for ColumnInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.table.0, self.name)
    }
}

impl<T> Column<T> {
    pub(crate) const fn aggregated<U>(self, aggregate: fn(String) -> Output) -> Column<U> {
        Column { info: ColumnInfo { aggregate: Some(aggregate), ..self.info }, holds: PhantomData }
    }
}

impl<T> Clone for Column<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Column<T> {}
