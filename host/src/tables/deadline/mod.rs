//! The rows that a deadline trigger watches.

mod backlog;
mod due;
mod keys;

use itertools::Itertools;
use sea_query::{Expr, Func, Query, SelectStatement};

pub use self::due::DueCheck;
use super::{
    Result,
    expression::{ExprBuilder, MAIN, RowRef},
    schema::{Schema, Table, column::Column},
};
use crate::{
    db,
    db::{Row, Statement, Syntax},
    domain::{
        data::{
            filter::Comparator,
            value::{Kind, Value},
        },
        invalid,
        plugin::manifest::Access,
        require,
        task::Task,
        time::Timestamp,
        trigger::{Deadline, Trigger, settings::Settings, timing::Timing},
    },
};

/// A deadline trigger's view of its table at one moment.
///
/// Its methods take and return due times, which are the column's times plus the offset.
pub struct DeadlineRows<'a> {
    syntax: &'static dyn Syntax,
    schema: &'a Schema,
    table: &'a Table,
    /// The table whose rows stand for a view's, and are locked for them.
    base: Option<&'a Table>,
    time: &'a Column,
    key: Vec<&'a Column>,
    columns: Vec<&'a Column>,
    filter: Expr,
    /// Reading the rows runs a view of the application's.
    reads_view: bool,
    timing: Timing,
    now: Timestamp,
}

impl<'a> DeadlineRows<'a> {
    pub fn new(schema: &'a Schema, deadline: &Deadline, settings: &Settings, now: Timestamp) -> Result<Self> {
        let table = schema.watched(&deadline.table)?;
        let time = table.column(&deadline.column, Access::Read)?;
        let key = table.key()?;
        let label = &time.label;
        match time.kind() {
            Kind::Instant => {
                require!(settings.zone.is_none(), "`zone` is for a date column, and `{label}` holds instants")
            }
            Kind::Date => require!(
                settings.zone.is_some(),
                "`{label}` holds dates, so the trigger needs the `zone` in which they start"
            ),
            kind => {
                return Err(invalid!("a deadline needs instants or dates, and `{label}` holds {kind} values").into());
            }
        }
        let base = deadline.base.as_ref().map(|base| schema.table(base)).transpose()?;
        let locked = base.unwrap_or(table);
        require!(
            !locked.live.is_view,
            "`{}` is a view: the deadline must name the base table whose rows it shows",
            locked.name
        );
        require!(
            locked.key()?.len() == key.len(),
            "`{}` must have the key of its base table `{}`",
            table.name,
            locked.name
        );
        let is_view = |name: &str| schema.table(name).is_ok_and(|table| table.live.is_view);
        Ok(Self {
            syntax: schema.syntax,
            schema,
            table,
            base,
            time,
            key,
            columns: table.readable(&deadline.columns)?,
            filter: ExprBuilder::new(schema, now).condition(RowRef::main(table), &deadline.filter)?,
            reads_view: table.live.is_view || deadline.filter.reads(&is_view),
            timing: Timing::new(settings),
            now,
        })
    }

    /// The rows of a trigger, or `None` if it is no deadline.
    pub fn of(trigger: &Trigger, schema: &'a Schema, now: Timestamp) -> Result<Option<Self>> {
        let Some(deadline) = trigger.source().deadline() else { return Ok(None) };
        Self::new(schema, deadline, &trigger.settings(), now).map(Some)
    }

    /// A selection, of no columns yet, of the matching rows that are due in this span.
    fn matching_between(&self, floor: Option<Timestamp>, ceiling: Timestamp) -> SelectStatement {
        self.matching()
            .and_where(self.compare_time(Comparator::Ge, self.timing.earliest_from(floor)))
            .and_where(self.compare_time(Comparator::Le, self.timing.latest_by(ceiling)))
            .take()
    }

    fn matching(&self) -> SelectStatement {
        Query::select().from(self.table.reference(MAIN)).and_where(self.filter.clone()).take()
    }

    /// A selection of the rows of [`Self::matching_between`] whose keys can become a task's.
    fn between(&self, floor: Option<Timestamp>, ceiling: Timestamp) -> SelectStatement {
        let mut select = self.matching_between(floor, ceiling);
        let readable = self.key.iter().filter_map(|column| column.codec.is_readable(column.of(MAIN)));
        for demand in readable.chain(self.demands_on_key().into_iter().map(|(_, demand, _)| demand)) {
            select.and_where(demand);
        }
        select
    }

    fn compare_time(&self, comparator: Comparator, time: Timestamp) -> Expr {
        let value = if self.time.kind() == Kind::Date { Value::Date(time.date_naive()) } else { Value::Instant(time) };
        self.time.compare(MAIN, comparator, value)
    }

    /// Adds to a selection the earliest time among its rows.
    fn first(&self, mut rows: SelectStatement) -> SelectStatement {
        let first = Func::min(self.time.compared(MAIN)).into();
        rows.expr(self.time.output_compared(first)).take()
    }

    fn take_time(&self, row: &mut Row) -> db::Result<Option<Timestamp>> {
        Ok(match self.time.kind().decode(row.take()?) {
            Value::Instant(time) => Some(time),
            Value::Date(date) => Some(Timing::time_of(date)),
            _ => None,
        })
    }

    fn take_due_time(&self, row: &mut Row) -> db::Result<Option<Timestamp>> {
        Ok(self.take_time(row)?.map(|time| self.timing.due(time)))
    }

    /// A scan along the time's index. The planner is kept to that, unless the application's own code would be too.
    fn scan(&self, select: SelectStatement) -> Statement {
        if self.reads_view { select.into() } else { Statement::from(select).shared() }
    }

    /// Adds the columns that [`Self::read`] takes.
    fn with_outputs(&self, mut select: SelectStatement) -> SelectStatement {
        let columns = [self.time].into_iter().chain(self.columns.iter().copied());
        select.expr(self.key_text()).exprs(columns.map(|column| column.output(MAIN))).take()
    }

    fn read(&self, row: &mut Row) -> db::Result<Option<Task>> {
        let key = row.take()?;
        let Some(time) = self.take_time(row)? else { return Ok(None) };
        let mut task = Task::new(Some(key), time, None);
        task.standing.due_at = Some(self.timing.due(time));
        for column in &self.columns {
            task.row.push(column.kind().decode(row.take()?));
        }
        Ok(Some(task))
    }

    /// Leaves out unreadable rows and repeats, because nothing keeps a view from showing a row twice.
    fn distinct(&self, tasks: Vec<Option<Task>>) -> Vec<Task> {
        let tasks = tasks.into_iter().flatten();
        if self.base.is_some() {
            tasks.unique_by(|task| (task.key.clone(), task.scheduled_at)).collect()
        } else {
            tasks.collect()
        }
    }
}
