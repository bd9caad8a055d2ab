//! Adds rows.

use crate::{Column, Columns, Error, Result, Table, bindings::wit::write, changed::Written, row};

impl Table {
    /// Adds rows.
    pub fn insert<C: Columns>(self, columns: C, rows: impl IntoIterator<Item = C::Row>) -> Result<()> {
        self.add(columns, rows, (), false).map(drop)
    }

    /// Adds rows, and returns some columns of each, such as a generated key.
    pub fn insert_returning<C: Columns, R: Columns>(
        self,
        columns: C,
        rows: impl IntoIterator<Item = C::Row>,
        returning: R,
    ) -> Result<Vec<R::Row>> {
        self.add(columns, rows, returning, false)?.rows(returning)
    }

    /// Adds those of the rows that no primary key or unique index refuses, and returns some columns of each.
    /// With `()` for `returning`, it returns a [`Changed`](crate::Changed), which can tell how many it added.
    pub fn insert_new<C: Columns, R: Columns>(
        self,
        columns: C,
        rows: impl IntoIterator<Item = C::Row>,
        returning: R,
    ) -> Result<R::Inserted> {
        returning.inserted(self.add(columns, rows, returning, true)?)
    }

    fn add<C: Columns, R: Columns>(
        self,
        columns: C,
        rows: impl IntoIterator<Item = C::Row>,
        returning: R,
        ignore_conflicts: bool,
    ) -> Result<Written> {
        let insertion = write::Insertion {
            table: self.0.to_owned(),
            rows: row::to_series(columns, self, rows),
            ignore_conflicts,
            returning: row::names(returning, self),
        };
        Written::new(write::insert(&insertion))
    }

    /// Inserts each row, or overwrites the one with its key unless that has a greater `version`.
    /// Of two rows with one version, the later wins. Tells which rows were not stale.
    pub fn upsert_if_newer<C: Columns, V>(
        self,
        columns: C,
        rows: impl IntoIterator<Item = C::Row>,
        version: Column<V>,
    ) -> Result<Vec<bool>> {
        let series = row::to_series(columns, self, rows);
        let version = version.info.name_in(self);
        write::upsert_if_newer(self.0, &series, &version).map_err(Error::from_host)
    }
}
