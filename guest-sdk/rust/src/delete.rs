//! Deletes rows, by filter or by key.

use crate::{Column, Columns, Field, Filter, KeyedUpdate, Result, Table, Update, update::Action};

/// A delete that is being described. It needs [`Delete::filter`], [`Delete::by_key`] or [`Delete::all_rows`] to say
/// which rows it applies to.
#[must_use = "no row changes until it is run"]
pub struct Delete(Update);

/// A delete of one row for each item.
#[must_use = "no row changes until it is run"]
pub struct KeyedDelete<'a, I>(KeyedUpdate<'a, I>);

impl Table {
    /// Starts a delete.
    pub fn delete(self) -> Delete {
        Delete(Update::new(self, Action::Delete))
    }
}

impl Delete {
    /// Deletes only the rows that also match this filter.
    pub fn filter(self, filter: Filter) -> Self {
        Self(self.0.filter(filter))
    }

    /// Allows the delete to remove every row. See [`Update::all_rows`].
    pub fn all_rows(self) -> Self {
        Self(self.0.all_rows())
    }

    /// Deletes at most this number of the rows that match.
    pub fn limit(self, rows: u32) -> Self {
        Self(self.0.limit(rows))
    }

    /// Deletes the rows.
    pub fn run(self) -> Result<()> {
        self.0.run()
    }

    /// Deletes the rows, and tells how many.
    pub fn count(self) -> Result<u64> {
        self.0.count()
    }

    /// Deletes the rows, and returns their values in no set order.
    pub fn returning<C: Columns>(self, columns: C) -> Result<Vec<C::Row>> {
        self.0.returning(columns)
    }

    /// Deletes the row that has each item's key.
    pub fn by_key<I, K: Columns>(self, items: &[I], key: K, of: impl Fn(&I) -> K::Row) -> KeyedDelete<'_, I> {
        KeyedDelete(self.0.by_key(items, key, of))
    }
}

impl<I> KeyedDelete<'_, I> {
    /// Deletes a row only if the column has the item's value, which must not be null.
    pub fn expect<T: Field>(self, column: Column<T>, of: impl Fn(&I) -> T) -> Self {
        Self(self.0.expect(column, of))
    }

    /// Deletes the rows, and tells for each item whether its row met the conditions.
    pub fn run(self) -> Result<Vec<bool>> {
        self.0.run()
    }
}
