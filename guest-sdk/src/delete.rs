//! Deletes rows, by filter or by key.

use crate::{Column, Columns, Field, Filter, KeyedUpdate, Result, Table, Update, update::Action};

/// A delete that is being described. It applies to the rows that match its filter, unless
/// [`Delete::by_key`] names rows.
#[must_use]
pub struct Delete(Update);

/// A delete of one row for each item.
#[must_use]
pub struct KeyedDelete<'a, I>(KeyedUpdate<'a, I>);

impl Table {
    /// Starts a delete.
    pub fn delete(self) -> Delete {
        Delete(Update::new(self, Action::Delete))
    }
}

impl Delete {
    /// Deletes only the rows that also meet this.
    pub fn filter(self, filter: Filter) -> Self {
        Self(self.0.filter(filter))
    }

    /// Deletes only so many of the rows that match.
    pub fn limit(self, rows: u32) -> Self {
        Self(self.0.limit(rows))
    }

    /// Deletes the rows.
    pub fn run(self) -> Result<()> {
        self.0.run()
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
    /// Deletes a row only if the column has the item's value.
    pub fn expect<T: Field>(self, column: Column<T>, of: impl Fn(&I) -> T) -> Self {
        Self(self.0.expect(column, of))
    }

    /// Deletes the rows, and tells for each item whether its row met the conditions.
    pub fn run(self) -> Result<Vec<bool>> {
        self.0.run()
    }
}
