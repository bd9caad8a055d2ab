//! The rows that a deadline trigger watches.

use chrono::TimeDelta;
use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Func, LockBehavior, LockType, Order, Query, SelectStatement};

use super::{
    Result,
    column::Column,
    schema::{Schema, Table, quote},
    scope::{MAIN, Scope, Subject},
};
use crate::{
    domain::{
        filter::Comparator,
        id::TriggerId,
        manifest::Access,
        settings::Settings,
        task::Task,
        time::Timestamp,
        timing::Timing,
        trigger::{Deadline, Source, Trigger},
        value::Value,
    },
    store::db::{self, Conn, Dialect, List, Row},
};

/// Within the number of columns that both databases allow in a result.
const MAX_LOOKS: usize = 1000;

/// A deadline trigger's view of its table at one moment.
///
/// Its methods take and return due times, which are the column's times plus the offset.
pub struct Watch<'a> {
    dialect: Dialect,
    table: &'a Table,
    time: &'a Column,
    key: Vec<&'a Column>,
    columns: Vec<&'a Column>,
    filter: Expr,
    timing: Timing,
    now: Timestamp,
}

impl<'a> Watch<'a> {
    pub fn new(schema: &'a Schema, deadline: &Deadline, settings: &Settings, now: Timestamp) -> Result<Self> {
        let table = schema.table(&deadline.table)?;
        Ok(Self {
            dialect: schema.dialect,
            table,
            time: table.column(&deadline.column, Access::Read)?,
            key: table.key()?,
            columns: table.readable(&deadline.columns)?,
            filter: Scope::new(schema, now).condition(Subject::main(table), &deadline.filter)?,
            timing: Timing::new(settings),
            now,
        })
    }

    /// The watch of a trigger that is a deadline.
    pub fn of(trigger: &Trigger, schema: &'a Schema, now: Timestamp) -> Result<Option<Self>> {
        let Source::Deadline(deadline) = trigger.source() else { return Ok(None) };
        Self::new(schema, deadline, &trigger.settings(), now).map(Some)
    }

    /// Due rows, from `floor` on, that are neither leased nor stored as tasks. The longest due come first.
    pub async fn due(
        &self,
        conn: &mut Conn,
        trigger: TriggerId,
        floor: Option<Timestamp>,
        leased: &[&str],
        limit: usize,
    ) -> Result<Vec<Task>> {
        let mut select = self.between(floor, self.now);
        select
            .and_where(self.dialect.none_of(self.key_text(), List::of(leased.iter().copied())))
            .and_where(self.is_new(trigger))
            .order_by_expr(self.time.of(MAIN), Order::Asc)
            .limit(limit as u64);
        self.fetch(conn, select).await
    }

    /// The rows of these tasks as they are now, where they still match the filter.
    pub async fn current(&self, conn: &mut Conn, tasks: &[&Task]) -> Result<Vec<Task>> {
        self.fetch(conn, self.by_key(tasks)?).await
    }

    /// The same, but it locks the rows, and leaves out any that someone else has locked.
    pub async fn lock(&self, conn: &mut Conn, tasks: &[&Task]) -> Result<Vec<Task>> {
        let mut select = self.by_key(tasks)?;
        select.lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked);
        self.fetch(conn, select).await
    }

    /// The first due time after now, up to `horizon`.
    pub async fn next(&self, conn: &mut Conn, horizon: Timestamp) -> Result<Option<Timestamp>> {
        let select = self.first(self.between(Some(self.now + TimeDelta::microseconds(1)), horizon));
        Ok(conn.one(select, |row| self.take_due_time(row)).await?)
    }

    /// For each watch, the first due time from its floor up to `horizon` of a row that is not stored
    /// as a task. One statement serves them all.
    pub async fn look(
        conn: &mut Conn,
        watches: &[(TriggerId, Self, Option<Timestamp>)],
        horizon: Timestamp,
    ) -> Result<Vec<Option<Timestamp>>> {
        let mut times = Vec::new();
        for chunk in watches.chunks(MAX_LOOKS) {
            let mut select = Query::select();
            for (trigger, watch, floor) in chunk {
                select.expr(watch.first(watch.between(*floor, horizon).and_where(watch.is_new(*trigger)).take()));
            }
            let read = |row: &mut Row| {
                chunk.iter().map(|(_, watch, _)| watch.take_due_time(row)).collect::<db::Result<Vec<_>>>()
            };
            times.extend(conn.one(select, read).await?);
        }
        Ok(times)
    }

    /// How many rows are due and not stored as tasks.
    pub async fn overdue(&self, conn: &mut Conn, trigger: TriggerId) -> Result<u64> {
        let count = self.between(None, self.now).and_where(self.is_new(trigger)).expr(Expr::cust("count(*)")).take();
        Ok(conn.one(count, Row::take).await?)
    }

    /// The statement that creates the index that every look needs, if there is none.
    pub fn missing_index(&self) -> Option<String> {
        let (table, column) = (&self.table.live, &self.time.live.name);
        let name = quote(&format!("{}_{column}_idx", table.name));
        let indexed = table.indexes.iter().any(|index| index.columns.iter().take(2).contains(column));
        (!indexed).then(|| format!("CREATE INDEX {name} ON {} ({})", table.quoted_name(), quote(column)))
    }

    /// A selection, of no columns yet, of the matching rows that are due in this span.
    fn between(&self, floor: Option<Timestamp>, ceiling: Timestamp) -> SelectStatement {
        let compare = |comparator, time| self.time.compare(MAIN, comparator, Value::Instant(time));
        let mut select = Query::select();
        select.from(self.table.reference(MAIN)).and_where(self.filter.clone());
        select
            .and_where(compare(Comparator::Ge, self.timing.earliest_from(floor)))
            .and_where(compare(Comparator::Le, self.timing.latest_by(ceiling)));
        for column in &self.key {
            select.and_where(column.of(MAIN).is_not_null());
        }
        select
    }

    fn first(&self, mut rows: SelectStatement) -> SelectStatement {
        rows.expr(Func::min(self.time.compared(self.time.of(MAIN)))).take()
    }

    fn take_due_time(&self, row: &mut Row) -> db::Result<Option<Timestamp>> {
        Ok(row.take::<Option<Timestamp>>()?.map(|time| self.timing.due(time)))
    }

    fn by_key(&self, tasks: &[&Task]) -> Result<SelectStatement> {
        let mut keys = vec![Vec::with_capacity(tasks.len()); self.key.len()];
        for text in tasks.iter().filter_map(|task| task.key.as_deref()) {
            let parts: Vec<String> = match self.key.len() {
                1 => vec![text.to_owned()],
                _ => serde_json::from_str(text).unwrap_or_default(),
            };
            // A key from before the table's key was changed matches no row.
            let values: Option<Vec<_>> =
                self.key.iter().zip(&parts).map(|(column, part)| column.kind().parse(part).ok()).collect();
            for (column, value) in
                keys.iter_mut().zip(values.filter(|values| values.len() == self.key.len()).unwrap_or_default())
            {
                column.push(value);
            }
        }
        let mut select = Query::select();
        select.from(self.table.reference(MAIN)).and_where(self.table.has_key(keys)?).and_where(self.filter.clone());
        Ok(select)
    }

    /// A row's key as a task's key: the text of its one column, or a JSON array of texts.
    fn key_text(&self) -> Expr {
        let parts = self.key.iter().map(|column| column.text(MAIN)).collect_vec();
        let text = match (&parts[..], self.dialect) {
            ([only], _) => only.clone(),
            (_, Dialect::Postgres) => self.dialect.cast(Func::cust("json_build_array").args(parts).into(), "text"),
            (_, Dialect::Sqlite) => Func::cust("json_array").args(parts).into(),
        };
        match self.dialect {
            Dialect::Postgres => Expr::cust_with_expr(r#"$1 COLLATE "C""#, text),
            Dialect::Sqlite => text,
        }
    }

    /// Whether no task is stored for the row's key and time.
    ///
    /// Scalar subqueries, because a planner with stale statistics turns `NOT EXISTS` into a join
    /// that reads every task for every row. The first is run once, and usually settles it.
    fn is_new(&self, trigger: TriggerId) -> Expr {
        let mut tasks = Query::select();
        tasks.expr(Expr::cust("1")).from_as(self.dialect.own_table("task"), "k").limit(1);
        tasks.and_where(Expr::col(("k", "trigger_id")).eq(trigger.0));
        let mut of_row = tasks.clone();
        of_row
            .and_where(Expr::cust("k.state IN ('pending', 'dead', 'spent')"))
            .and_where(Expr::col(("k", "key")).eq(self.key_text()))
            .and_where(Expr::col(("k", "scheduled_at")).eq(self.time.micros(MAIN)));
        Expr::from(tasks).is_null().or(Expr::from(of_row).is_null())
    }

    async fn fetch(&self, conn: &mut Conn, mut select: SelectStatement) -> Result<Vec<Task>> {
        let columns = [self.time].into_iter().chain(self.columns.iter().copied());
        select.expr(self.key_text()).exprs(columns.map(|column| column.output(column.of(MAIN))));
        let read = |row: &mut Row| {
            let key = row.take()?;
            let Value::Instant(time) = self.time.kind().decode(row.take()?) else { return Ok(None) };
            let mut task = Task::new(Some(key), time, None);
            task.standing.due_at = Some(self.timing.due(time));
            task.row =
                self.columns.iter().map(|column| row.take().map(|value| column.kind().decode(value))).try_collect()?;
            Ok(Some(task))
        };
        Ok(conn.all(select, read).await?.into_iter().flatten().collect())
    }
}
