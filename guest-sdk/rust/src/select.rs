//! Reads rows.

use crate::{
    Column, Columns, Error, Field, Filter, Result, Table,
    bindings::wit::read::{self, Output},
    column::ColumnInfo,
    row,
};

/// A read that is being described. [`Select::fetch`] runs it.
#[must_use = "nothing is read until `fetch`, `first` or `one`"]
pub struct Select<C> {
    table: Table,
    columns: C,
    filter: Filter,
    selection: read::Selection,
}

impl Table {
    /// Starts a read of these columns. With an aggregate among them, it gives one row for each
    /// group that agrees in the others.
    pub fn select<C: Columns>(self, columns: C) -> Select<C> {
        let output = |column: ColumnInfo| {
            let plain = ColumnInfo { aggregate: None, ..column };
            let name = plain.name_in(self);
            match column.aggregate {
                Some(aggregate) => aggregate(name),
                None => Output::Column(name),
            }
        };
        let selection = read::Selection {
            table: self.0.to_owned(),
            outputs: row::list(columns).into_iter().map(output).collect(),
            filter: Vec::new(),
            order: Vec::new(),
            after: Vec::new(),
            first_per: Vec::new(),
            limit: None,
            lock: false,
        };
        Select { table: self, columns, filter: Filter::all(), selection }
    }

    /// The number of rows, to select.
    pub const fn count(self) -> Column<i64> {
        self.column::<i64>("*").aggregated(|_| Output::Count)
    }
}

impl<T: Field> Column<T> {
    /// The sum of the values that are not null, to select. It is `None` if there are none.
    pub const fn sum(self) -> Column<Option<T>> {
        self.aggregated(Output::Sum)
    }

    /// The least value, to select.
    pub const fn min(self) -> Column<Option<T>> {
        self.aggregated(Output::Min)
    }

    /// The greatest value, to select.
    pub const fn max(self) -> Column<Option<T>> {
        self.aggregated(Output::Max)
    }
}

impl<C: Columns> Select<C> {
    /// Keeps the rows that also match this filter.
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

    /// Reads the page after the row that had these values, or the first page for `None`.
    ///
    /// The columns are those that the selection is sorted by, which should end with a key.
    pub fn after<K: Columns>(mut self, order: K, last: Option<K::Row>) -> Self {
        let sorted_by = self.selection.order.iter().map(|by| by.column.clone());
        assert!(
            sorted_by.eq(row::names(order, self.table)),
            "`after` takes the columns that the selection is sorted by"
        );
        let last_row = row::to_series(order, self.table, last);
        self.selection.after = last_row.into_iter().flat_map(|series| series.values).collect();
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
        let selection = read::Selection { filter: self.filter.into_wit(self.table)?, ..self.selection };
        row::from_host(self.columns, read::select(&selection))
    }

    /// Reads the first row, if there is one.
    pub fn first(self) -> Result<Option<C::Row>> {
        Ok(self.limit(1).fetch()?.pop())
    }

    /// Reads the first row, and fails if there is none. Aggregates alone always give one.
    pub fn one(self) -> Result<C::Row> {
        let table = self.table.0;
        self.first()?.ok_or_else(|| Error::retry(format_args!("no row of `{table}` matches")))
    }
}
