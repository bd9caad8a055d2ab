//! Changes rows, by filter or by key.

use crate::{
    Column, Columns, Error, Field, Filter, Operand, Result, Table,
    bindings::wit::{
        query::{Assignment, Change, Comparator},
        state_machine::{self, Step},
        types::Series,
        write,
    },
    changed::Written,
    column::ColumnInfo,
    operand::Side,
    row,
};

/// A change that is being described. It needs [`Update::filter`], [`Update::by_key`] or [`Update::all_rows`] to say
/// which rows it applies to.
#[must_use = "no row changes until it is run"]
pub struct Update {
    table: Table,
    action: Action,
    filter: Filter,
    all_rows: bool,
    set: Vec<(ColumnInfo, Assign, Side)>,
    limit: Option<u32>,
}

/// How a column takes its operand.
#[derive(Clone, Copy)]
enum Assign {
    To,
    Add,
}

pub(crate) enum Action {
    Update,
    Transition(Step),
    Delete,
}

/// A change to one row for each item, each with values of its own.
#[must_use = "no row changes until it is run"]
pub struct KeyedUpdate<'a, I> {
    update: Update,
    items: &'a [I],
    key: Vec<Series>,
}

impl Table {
    /// Starts an update.
    pub fn update(self) -> Update {
        Update::new(self, Action::Update)
    }
}

impl Column<String> {
    /// Starts an update that moves rows which are in the state `source` along an edge of this
    /// column's state machine.
    pub fn transition(self, source: &str, target: &str) -> Update {
        let step = Step { column: self.info.name.to_owned(), source: source.to_owned(), target: target.to_owned() };
        Update::new(self.info.table, Action::Transition(step))
    }
}

impl Update {
    pub(crate) fn new(table: Table, action: Action) -> Self {
        Self { table, action, filter: Filter::all(), all_rows: false, set: Vec::new(), limit: None }
    }

    /// Changes only the rows that also match this filter.
    pub fn filter(self, filter: Filter) -> Self {
        Self { filter: self.filter.and(filter), ..self }
    }

    /// Allows the update to change every row. Without this, the update fails unless its filter depends on the row.
    pub fn all_rows(self) -> Self {
        Self { all_rows: true, ..self }
    }

    /// Sets a column.
    pub fn set<T>(self, column: Column<T>, to: impl Operand<T>) -> Self {
        self.assign(column, Assign::To, to.into_side())
    }

    /// Adds to a column's own value.
    pub fn increase<T>(self, column: Column<T>, by: impl Operand<T>) -> Self {
        self.assign(column, Assign::Add, by.into_side())
    }

    fn assign<T>(mut self, column: Column<T>, how: Assign, side: Side) -> Self {
        self.set.push((column.info, how, side));
        self
    }

    /// Changes at most this number of the rows that match.
    pub fn limit(self, rows: u32) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Changes the rows.
    pub fn run(self) -> Result<()> {
        self.send(()).map(drop)
    }

    /// Changes the rows, and tells how many. Unlike [`Update::run`], it keeps the host from merging the run's writes.
    pub fn count(self) -> Result<u64> {
        self.send(())?.changed.count()
    }

    /// Changes the rows, and returns their new values in no set order.
    pub fn returning<C: Columns>(self, columns: C) -> Result<Vec<C::Row>> {
        self.send(columns)?.rows(columns)
    }

    fn send(self, returning: impl Columns) -> Result<Written> {
        let Self { table, action, filter, all_rows, set, limit } = self;
        if !all_rows && filter.can_match_all_rows() {
            return Err(Error::retry(format_args!(
                "this would change all rows of `{}`: give it a filter that depends on the row, or add `.all_rows()`",
                table.0
            )));
        }
        let filter = filter.into_wit(table)?;
        let set = assignments(table, set)?;
        let returning = row::names(returning, table);
        let table = table.0.to_owned();
        let answer = match action {
            Action::Update => write::update_where(&write::FilteredUpdate { table, filter, set, limit, returning }),
            Action::Transition(step) => {
                state_machine::transition_where(&step, &write::FilteredUpdate { table, filter, set, limit, returning })
            }
            Action::Delete => write::delete_where(&write::FilteredDelete { table, filter, limit, returning }),
        };
        Written::new(answer)
    }

    /// Applies the change to the row that has each item's key, in the items' order.
    pub fn by_key<I, K: Columns>(self, items: &[I], key: K, of: impl Fn(&I) -> K::Row) -> KeyedUpdate<'_, I> {
        assert!(self.limit.is_none(), "an update by key takes no limit");
        let key = row::to_series(key, self.table, items.iter().map(of));
        KeyedUpdate { update: self, items, key }
    }
}

impl<I> KeyedUpdate<'_, I> {
    fn each<T: Field>(&self, of: impl Fn(&I) -> T) -> Side {
        Side::Each(self.items.iter().map(|item| of(item).into_value()).collect())
    }

    /// Changes a row only if the column has the item's value, which must not be null.
    pub fn expect<T: Field>(self, column: Column<T>, of: impl Fn(&I) -> T) -> Self {
        let expected = Filter::compare(column.info, Comparator::Eq, self.each(of));
        Self { update: self.update.filter(expected), ..self }
    }

    /// Sets a column to each item's value.
    pub fn set<T: Field>(self, column: Column<T>, of: impl Fn(&I) -> T) -> Self {
        let values = self.each(of);
        Self { update: self.update.assign(column, Assign::To, values), ..self }
    }

    /// Adds each item's value to a column.
    pub fn increase<T: Field>(self, column: Column<T>, of: impl Fn(&I) -> T) -> Self {
        let values = self.each(of);
        Self { update: self.update.assign(column, Assign::Add, values), ..self }
    }

    /// Changes the rows, and tells for each item whether its row met the conditions.
    pub fn run(self) -> Result<Vec<bool>> {
        let Self { update, key, .. } = self;
        let Update { table, action, filter, set, .. } = update;
        let condition = filter.into_wit(table)?;
        let set = assignments(table, set)?;
        let table = table.0.to_owned();
        let answer = match action {
            Action::Update => write::update_if(&write::KeyedUpdate { table, key, condition, set }),
            Action::Transition(step) => {
                state_machine::transition_if(&step, &write::KeyedUpdate { table, key, condition, set })
            }
            Action::Delete => write::delete_if(&write::KeyedDelete { table, key, condition }),
        };
        answer.map_err(Error::from_host)
    }
}

fn assignments(table: Table, set: Vec<(ColumnInfo, Assign, Side)>) -> Result<Vec<Assignment>> {
    let assignment = |(column, how, side): (ColumnInfo, Assign, Side)| {
        let change = match how {
            Assign::To => Change::To(side.into_wit(table, table)),
            Assign::Add if side.has_null() => {
                return Err(Error::retry(format_args!("adding null to `{column}` would erase its value")));
            }
            Assign::Add => Change::Add(side.into_wit(table, table)),
        };
        Ok(Assignment { column: column.name_in(table), change })
    };
    set.into_iter().map(assignment).collect()
}
