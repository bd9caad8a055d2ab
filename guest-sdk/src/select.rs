//! Reads rows.

use crate::{Column, Columns, Filter, Result, Table, bindings::wit::read, row};

/// A read that is being described. [`Select::fetch`] runs it.
#[must_use]
pub struct Select<C> {
    table: Table,
    columns: C,
    filter: Filter,
    selection: read::Selection,
}

impl Table {
    /// Starts a read of these columns.
    pub fn select<C: Columns>(self, columns: C) -> Select<C> {
        let selection = read::Selection {
            table: self.0.to_owned(),
            columns: row::names(columns, self),
            filter: Vec::new(),
            order: Vec::new(),
            first_per: Vec::new(),
            limit: None,
            lock: false,
        };
        Select { table: self, columns, filter: Filter::all(), selection }
    }
}

impl<C: Columns> Select<C> {
    /// Keeps the rows that also meet this.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: self.filter.and(filter), ..self }
    }

    /// Sorts by this column next, the least first and nulls last.
    pub fn ascending<T>(self, column: Column<T>) -> Self {
        self.order(column, false)
    }

    /// Sorts by this column next, the greatest first and nulls last.
    pub fn descending<T>(self, column: Column<T>) -> Self {
        self.order(column, true)
    }

    fn order<T>(mut self, column: Column<T>, descending: bool) -> Self {
        self.selection.order.push(read::Order { column: column.info.name_in(self.table), descending });
        self
    }

    /// Keeps only the first row of each group that agrees in these columns.
    pub fn first_per(mut self, group: impl Columns) -> Self {
        self.selection.first_per = row::names(group, self.table);
        self
    }

    /// Keeps only the first rows.
    pub fn limit(mut self, rows: u32) -> Self {
        self.selection.limit = Some(rows);
        self
    }

    /// Locks the rows, in their order, until the run ends.
    pub fn lock(mut self) -> Self {
        self.selection.lock = true;
        self
    }

    /// Reads the rows.
    pub fn fetch(self) -> Result<Vec<C::Row>> {
        let selection = read::Selection { filter: self.filter.into_wit(self.table), ..self.selection };
        row::from_host(self.columns, read::select(&selection))
    }
}
