//! Rows as single values, tuples, or the author's own structs.

use std::marker::PhantomData;

use crate::{
    Changed, Column, Error, Field, Result, Table, Value, bindings::wit::types, changed::Written, column::ColumnInfo,
};

/// One or more columns of a table: a [`Column`], a tuple of them, or the `COLUMNS` of a struct made
/// with [`row!`](crate::row!).
#[diagnostic::on_unimplemented(
    note = "give a `Column`, a tuple of up to eight, or the `COLUMNS` of a struct made with `row!`"
)]
pub trait Columns: Copy + 'static {
    /// The Rust type of one row of these columns.
    type Row;

    /// What [`Table::insert_new`] returns for these columns: a `Vec` of rows, or [`Changed`] for `()`.
    type Inserted;

    #[doc(hidden)]
    fn inserted(self, written: Written) -> Result<Self::Inserted>;

    #[doc(hidden)]
    fn list(self, into: &mut Vec<ColumnInfo>);

    #[doc(hidden)]
    fn read(self, next: &mut impl FnMut() -> Value) -> Result<Self::Row>;

    #[doc(hidden)]
    fn write(self, row: Self::Row, push: &mut impl FnMut(Value));
}

impl<T: Field + 'static> Columns for Column<T> {
    type Row = T;
    type Inserted = Vec<T>;

    fn inserted(self, written: Written) -> Result<Vec<T>> {
        written.rows(self)
    }

    fn list(self, into: &mut Vec<ColumnInfo>) {
        into.push(self.info);
    }

    fn read(self, next: &mut impl FnMut() -> Value) -> Result<T> {
        T::from_value(next())
            .map_err(|error| error.within(format_args!("column `{}.{}`", self.info.table.0, self.info.name)))
    }

    fn write(self, row: T, push: &mut impl FnMut(Value)) {
        push(row.into_value());
    }
}

impl Columns for () {
    type Row = ();
    type Inserted = Changed;

    fn inserted(self, written: Written) -> Result<Changed> {
        Ok(written.changed)
    }

    fn list(self, _: &mut Vec<ColumnInfo>) {}

    fn read(self, _: &mut impl FnMut() -> Value) -> Result<()> {
        Ok(())
    }

    fn write(self, (): (), _: &mut impl FnMut(Value)) {}
}

macro_rules! tuples {
    ($(($($part:ident $index:tt),*))+) => {$(
        impl<$($part: Columns),*> Columns for ($($part,)*) {
            type Row = ($($part::Row,)*);
            type Inserted = Vec<Self::Row>;

            fn inserted(self, written: Written) -> Result<Self::Inserted> {
                written.rows(self)
            }

            fn list(self, into: &mut Vec<ColumnInfo>) {
                $(self.$index.list(into);)*
            }

            fn read(self, next: &mut impl FnMut() -> Value) -> Result<Self::Row> {
                Ok(($(self.$index.read(next)?,)*))
            }

            fn write(self, row: Self::Row, push: &mut impl FnMut(Value)) {
                $(self.$index.write(row.$index, push);)*
            }
        }
    )+};
}

tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6)
    (A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7)
}

/// A struct made with [`row!`](crate::row!).
pub trait Row: Sized + 'static {
    #[doc(hidden)]
    fn list(into: &mut Vec<ColumnInfo>);

    #[doc(hidden)]
    fn read(next: &mut impl FnMut() -> Value) -> Result<Self>;

    #[doc(hidden)]
    fn write(self, push: &mut impl FnMut(Value));
}

/// The columns behind the fields of `R`.
pub struct Fields<R>(#[doc(hidden)] pub PhantomData<fn() -> R>);

impl<R> Clone for Fields<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Fields<R> {}

impl<R: Row> Columns for Fields<R> {
    type Row = R;
    type Inserted = Vec<R>;

    fn inserted(self, written: Written) -> Result<Vec<R>> {
        written.rows(self)
    }

    fn list(self, into: &mut Vec<ColumnInfo>) {
        R::list(into);
    }

    fn read(self, next: &mut impl FnMut() -> Value) -> Result<R> {
        R::read(next)
    }

    fn write(self, row: R, push: &mut impl FnMut(Value)) {
        row.write(push);
    }
}

/// Declares a struct whose fields are columns. Its `COLUMNS` then reads and writes whole structs.
///
/// ```no_run
/// # use tickhost_sdk::prelude::*;
/// const SEAT: Table = Table::named("seat");
///
/// tickhost_sdk::row! {
///     #[derive(Debug)]
///     struct Seat {
///         id: i64 = SEAT.column("id"),
///         note: Option<String> = SEAT.column("note"),
///     }
/// }
///
/// # fn main() -> Result<()> {
/// let seats: Vec<Seat> = SEAT.select(Seat::COLUMNS).limit(10).fetch()?;
/// # Ok(()) }
/// ```
#[macro_export]
macro_rules! row {
    (
        $(#[$meta:meta])* $visibility:vis struct $name:ident {
            $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $type:ty = $column:expr),+ $(,)?
        }
    ) => {
        $(#[$meta])*
        $visibility struct $name {
            $($(#[$field_meta])* $field_visibility $field: $type,)+
        }

        impl $name {
            /// The columns behind the fields.
            $visibility const COLUMNS: $crate::Fields<Self> = $crate::Fields(::std::marker::PhantomData);
        }

        impl $crate::Row for $name {
            fn list(into: &mut Vec<$crate::__private::ColumnInfo>) {
                $(<$crate::Column<$type> as $crate::Columns>::list($column, into);)+
            }

            fn read(next: &mut impl FnMut() -> $crate::Value) -> $crate::Result<Self> {
                Ok(Self { $($field: <$crate::Column<$type> as $crate::Columns>::read($column, next)?,)+ })
            }

            fn write(self, push: &mut impl FnMut($crate::Value)) {
                $(push($crate::Field::into_value(self.$field));)+
            }
        }
    };
}

pub(crate) fn list(columns: impl Columns) -> Vec<ColumnInfo> {
    let mut list = Vec::new();
    columns.list(&mut list);
    list
}

pub(crate) fn names(columns: impl Columns, table: Table) -> Vec<String> {
    list(columns).into_iter().map(|column| column.name_in(table)).collect()
}

/// Turns rows into the form that the host takes: a series of values for each column.
pub(crate) fn to_series<C: Columns>(
    columns: C,
    table: Table,
    rows: impl IntoIterator<Item = C::Row>,
) -> Vec<types::Series> {
    let empty_series = |column| types::Series { column, values: Vec::new() };
    let mut series: Vec<_> = names(columns, table).into_iter().map(empty_series).collect();
    for row in rows {
        let mut targets = series.iter_mut();
        columns.write(row, &mut |value| {
            let target = targets.next().expect("a row has a value for each column");
            target.values.push(value.into_wit());
        });
    }
    series
}

/// Turns the host's answer into rows.
pub(crate) fn from_host<C: Columns>(
    columns: C,
    answer: std::result::Result<types::Columns, types::Error>,
) -> Result<Vec<C::Row>> {
    let answer = answer.map_err(Error::from_host)?;
    let mut lists: Vec<_> = answer.into_iter().map(Vec::into_iter).collect();
    let count = lists.first().map_or(0, ExactSizeIterator::len);
    let read = |_| {
        let mut values = lists.iter_mut().filter_map(Iterator::next);
        columns.read(&mut || values.next().map_or(Value::Null, Value::from_wit))
    };
    (0..count).map(read).collect()
}
