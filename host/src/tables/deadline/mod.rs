//! The rows that a deadline trigger watches.

use chrono::TimeDelta;
use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Func, LockBehavior, LockType, Order, Query, SelectStatement};

use super::{
    Result, expression,
    expression::{ExprBuilder, MAIN, RowRef},
    schema::{Schema, Table, column::Column},
};
use crate::{
    db,
    db::{Conn, List, Row, Statement, Syntax, pages},
    domain::{
        data::{
            filter::Comparator,
            operation::Columns,
            value::{Kind, Value},
        },
        excerpt,
        id::TriggerId,
        invalid,
        plugin::manifest::Access,
        require,
        task::{BATCH_BYTES, MAX_ROW_KEY_BYTES, State, Task},
        time::Timestamp,
        trigger::{Deadline, Trigger, settings::Settings, timing::Timing},
    },
};

/// The most deadlines that one statement checks, which keeps its columns within what every database allows.
const MAX_CHECKS: usize = 500;
/// The most unreadable rows that are reported for one trigger.
const MAX_REPORTED: u64 = 10;

/// What [`DeadlineRows::look`] has found for one deadline.
pub struct DueCheck {
    pub due: Option<Timestamp>,
    /// The tables are not as they were bound, so the time may have been misread.
    pub schema_changed: bool,
}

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
        let table = schema.table(&deadline.table)?;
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
            .and_where(self.syntax.none_of(self.key_text(), List::of(leased.iter().copied())))
            .and_where(self.is_new(trigger))
            .order_by_expr(self.time.of(MAIN), Order::Asc)
            .limit(limit as u64);
        let select = self.scan(self.with_outputs(select));
        let page = conn.page(select, BATCH_BYTES, |row| self.read(row)).await?;
        Ok(self.distinct(page.rows))
    }

    /// The rows of these tasks as they are now, where they still match the filter.
    pub async fn current(&self, conn: &mut Conn, tasks: &[&Task]) -> Result<Vec<Task>> {
        self.fetch(conn, self.by_key(self.keys(tasks))?).await
    }

    /// Locks and reads the rows of these tasks that still match the filter. Leaves out any that someone else has locked.
    pub async fn lock(&self, conn: &mut Conn, tasks: &[&Task]) -> Result<Vec<Task>> {
        let lock = |mut select: SelectStatement| {
            select.lock_with_behavior(LockType::NoKeyUpdate, LockBehavior::SkipLocked).take()
        };
        let Some(base) = self.base else {
            let select = self.by_key(self.keys(tasks))?;
            return self.fetch(conn, lock(select)).await;
        };
        // Locking through the view would lock the rows of every table that it joins.
        let key = base.key()?;
        let mut select = Query::select();
        select
            .exprs(key.iter().map(|column| column.output(MAIN)))
            .from(base.reference(MAIN))
            .and_where(base.has_key(self.keys(tasks))?);
        let locked = expression::fetch(conn, lock(select), &key).await?;
        self.fetch(conn, self.by_key(locked)?).await
    }

    /// The first due time after now, up to `horizon`.
    pub async fn next(&self, conn: &mut Conn, horizon: Timestamp) -> Result<Option<Timestamp>> {
        let floor = self.now + TimeDelta::microseconds(1);
        let select = self.first(self.between(Some(floor), horizon));
        Ok(conn.one(self.scan(select), |row| self.take_due_time(row)).await?)
    }

    /// For each deadline, looks from its floor up to `horizon` for a row that is not stored as a task.
    /// One statement serves them all.
    pub async fn look(
        conn: &mut Conn,
        deadlines: &[(TriggerId, Self, Option<Timestamp>)],
        horizon: Timestamp,
    ) -> Result<Vec<DueCheck>> {
        let mut checks = Vec::new();
        for chunk in deadlines.chunks(MAX_CHECKS) {
            let mut select = Query::select();
            for (trigger, rows, floor) in chunk {
                let new_rows = rows.between(*floor, horizon).and_where(rows.is_new(*trigger)).take();
                select.expr(rows.first(new_rows));
                select.expr(rows.schema.fingerprint.0.clone());
            }
            let read =
                |row: &mut Row| chunk.iter().map(|(_, rows, _)| rows.take_check(row)).collect::<db::Result<Vec<_>>>();
            checks.extend(conn.one(select, read).await?);
        }
        Ok(checks)
    }

    fn take_check(&self, row: &mut Row) -> db::Result<DueCheck> {
        let due = self.take_due_time(row)?;
        let fingerprint: String = row.take()?;
        Ok(DueCheck { due, schema_changed: fingerprint != self.schema.fingerprint.1 })
    }

    /// Says which matching rows are never delivered, because their time or key cannot be used.
    pub async fn unreadable(&self, conn: &mut Conn) -> Result<Vec<String>> {
        let mut reports = Vec::new();
        for (column, mut select, fault) in self.faults(conn).await? {
            let room = MAX_REPORTED.saturating_sub(reports.len() as u64);
            let spelled_value = column.codec.spelling(column.of(MAIN));
            let spelled_time = self.time.codec.spelling(self.time.of(MAIN));
            select.exprs([self.key_text(), spelled_value, spelled_time]).limit(room);
            let say = |row: &mut Row| {
                let mut text = || row.take::<Option<String>>().map(|text| text.map(|text| excerpt(&text, 80)));
                let key = text()?;
                let value = text()?.unwrap_or("NULL".into());
                let time = text()?.unwrap_or_default();
                let row = match key {
                    Some(key) => format!("the row with key {key}"),
                    None => format!("a row with the time {time}"),
                };
                Ok(format!("{row} is never due: its `{}` is {value}, which is {fault}", column.label))
            };
            reports.extend(conn.all(select, say).await?);
        }
        Ok(reports)
    }

    /// Each way in which a row can be left out: the column at fault, a selection of such rows, and the words for it.
    async fn faults(&self, conn: &mut Conn) -> Result<Vec<(&Column, SelectStatement, String)>> {
        let mut faults = Vec::new();
        for column in [self.time].into_iter().chain(self.key.iter().copied()) {
            let words = match column.kind() {
                Kind::Uuid => "not spelled as the column's other UUIDs are".into(),
                kind => format!("no {kind}"),
            };
            if let Some(is_readable) = column.codec.is_readable(column.of(MAIN)) {
                let is_misspelt = column.of(MAIN).is_not_null().and(is_readable.not());
                faults.push((column, self.matching().and_where(is_misspelt).take(), words));
            }
        }
        let demands = self.demands_on_key();
        let spans = if demands.is_empty() { Vec::new() } else { self.due_spans(conn).await? };
        for ((column, demand, words), (floor, ceiling)) in demands.into_iter().cartesian_product(spans) {
            faults.push((column, self.matching_between(floor, ceiling).and_where(demand.not()).take(), words));
        }
        if let Some(is_too_early) = self.time.codec.is_too_early(self.time.of(MAIN)) {
            faults.push((self.time, self.matching().and_where(is_too_early).take(), "before the year 1".into()));
        }
        Ok(faults)
    }

    /// What a readable key must also be, to become a task's: the column, the condition, and the words for a failure.
    fn demands_on_key(&self) -> Vec<(&Column, Expr, String)> {
        let mut demands = Vec::new();
        for &column in &self.key {
            if column.codec.may_be_null_in_key() {
                demands.push((column, column.of(MAIN).is_not_null(), "no key".into()));
            }
            if let Some(is_in_range) = column.codec.is_in_range(column.of(MAIN)) {
                demands.push((column, is_in_range, "out of range for a key".into()));
            }
        }
        let may_be_long = |kind: Kind| matches!(kind, Kind::Text | Kind::Bytes | Kind::Json | Kind::Decimal);
        if self.schema.limits_key_length
            && let Some(&column) = self.key.iter().find(|column| may_be_long(column.kind()))
        {
            let most = Expr::Constant((MAX_ROW_KEY_BYTES as i64).into());
            let fits = Func::cust("octet_length").arg(self.key_text()).lte(most);
            demands.push((column, fits, format!("part of a key of over {MAX_ROW_KEY_BYTES} bytes")));
        }
        demands
    }

    /// How many rows are due and not stored as tasks, and the due time of the first.
    pub async fn backlog(&self, conn: &mut Conn, trigger: TriggerId) -> Result<(u64, Option<Timestamp>)> {
        let mut count = 0;
        let mut first_due = None;
        for (floor, ceiling) in self.due_spans(conn).await? {
            let rows = self.between(floor, ceiling).and_where(self.is_new(trigger)).expr(Expr::cust("count(*)")).take();
            let read = |row: &mut Row| Ok((row.take::<u64>()?, self.take_due_time(row)?));
            let (rows, first) = conn.one(self.scan(self.first(rows)), read).await?;
            count += rows;
            first_due = first_due.or(first);
        }
        Ok((count, first_due))
    }

    /// Splits the time up to now into spans, each with about a page of matching rows. Rows that share a time
    /// stay together, because the application's index cannot tell them apart.
    async fn due_spans(&self, conn: &mut Conn) -> Result<Vec<(Option<Timestamp>, Timestamp)>> {
        let mut spans = Vec::new();
        let mut floor = None;
        loop {
            let mut last = self.matching_between(floor, self.now);
            last.expr(self.time.output(MAIN));
            last.order_by_expr(self.time.of(MAIN), Order::Asc).offset(pages::ROWS).limit(1);
            let ceiling = conn.optional(self.scan(last), |row| self.take_due_time(row)).await?.flatten();
            spans.push((floor, ceiling.unwrap_or(self.now)));
            let Some(ceiling) = ceiling else { return Ok(spans) };
            floor = Some(ceiling + TimeDelta::microseconds(1));
        }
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
        rows.expr(if self.time.format.is_some() { first } else { self.time.codec.output(first) }).take()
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

    fn by_key(&self, keys: Columns) -> Result<SelectStatement> {
        let has_key = self.table.has_key(keys)?;
        Ok(Query::select().from(self.table.reference(MAIN)).and_where(has_key).and_where(self.filter.clone()).take())
    }

    /// Parses the keys of tasks into the values of the key's columns.
    fn keys(&self, tasks: &[&Task]) -> Columns {
        let mut keys = vec![Vec::with_capacity(tasks.len()); self.key.len()];
        for text in tasks.iter().filter_map(|task| task.key.as_deref()) {
            let parts: Vec<String> = match self.key.len() {
                1 => vec![text.to_owned()],
                _ => serde_json::from_str(text).unwrap_or_default(),
            };
            let values: Option<Vec<_>> =
                self.key.iter().zip(&parts).map(|(column, part)| column.kind().parse(part).ok()).collect();
            // A key from before the table's key was changed matches no row.
            let Some(values) = values.filter(|values| values.len() == self.key.len()) else { continue };
            for (column, value) in keys.iter_mut().zip(values) {
                column.push(value);
            }
        }
        keys
    }

    /// A row's key as a task's key: the text of its one column, or a JSON array of texts.
    fn key_text(&self) -> Expr {
        self.syntax.key_text(self.key.iter().map(|column| column.codec.text(column.of(MAIN))).collect())
    }

    /// Whether no task is stored for the row's key and time.
    ///
    /// It uses scalar subqueries, because a planner with stale statistics turns `NOT EXISTS` into a join
    /// that reads every task for every row, and does the same for a list of states. The first subquery is run
    /// once, and usually settles the matter.
    fn is_new(&self, trigger: TriggerId) -> Expr {
        let mut tasks = Query::select();
        tasks.expr(Expr::cust("1")).from_as(self.syntax.own_table("task"), "k").limit(1);
        tasks.and_where(Expr::col(("k", "trigger_id")).eq(trigger.0));
        let of_row = [State::Spent, State::Pending, State::Dead].map(|state| {
            let mut of_row = tasks.clone();
            of_row
                .and_where(Expr::col(("k", "state")).eq(Expr::Constant(<&str>::from(state).into())))
                .and_where(Expr::col(("k", "key")).eq(self.key_text()))
                .and_where(Expr::col(("k", "scheduled_at")).eq(self.time.codec.micros(self.time.of(MAIN))));
            Expr::from(of_row)
        });
        Expr::from(tasks).is_null().or(Expr::from(Func::coalesce(of_row)).is_null())
    }

    /// A scan along the time's index. The planner is kept to that, unless the application's own code would be too.
    fn scan(&self, select: SelectStatement) -> Statement {
        if self.reads_view { select.into() } else { Statement::from(select).shared() }
    }

    async fn fetch(&self, conn: &mut Conn, select: SelectStatement) -> Result<Vec<Task>> {
        let tasks = conn.all(self.with_outputs(select), |row| self.read(row)).await?;
        Ok(self.distinct(tasks))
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
