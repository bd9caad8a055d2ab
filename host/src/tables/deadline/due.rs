//! Finds the rows that are due, and when the next one will be.

use chrono::TimeDelta;
use sea_query::{Expr, ExprTrait, Func, Order, Query, SelectStatement};

use super::DeadlineRows;
use crate::{
    db,
    db::{Conn, List, Row},
    domain::{
        id::TriggerId,
        task::{BATCH_BYTES, State, Task},
        time::Timestamp,
    },
    tables::{Result, expression::MAIN},
};

/// The most deadlines that one statement checks, which keeps its columns within what every database allows.
const MAX_CHECKS: usize = 500;
/// How many rows are looked at for the earliest time, where their index has nearly that order.
const FIRST_ROWS: u64 = 100;

/// What [`DeadlineRows::check_due`] has found for one deadline.
pub struct DueCheck {
    pub due: Option<Timestamp>,
    /// The tables are not as they were bound, so the time may have been misread.
    pub schema_changed: bool,
}

impl DeadlineRows<'_> {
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

    /// The first due time after now, up to `horizon`.
    pub async fn next(&self, conn: &mut Conn, horizon: Timestamp) -> Result<Option<Timestamp>> {
        let floor = self.now + TimeDelta::microseconds(1);
        let select = self.first(self.between(Some(floor), horizon));
        Ok(conn.one(self.scan(select), |row| self.take_due_time(row)).await?)
    }

    /// For each deadline, looks from its floor up to `horizon` for a row that is not stored as a task.
    /// One statement serves them all.
    pub async fn check_due(
        conn: &mut Conn,
        deadlines: &[(TriggerId, Self, Option<Timestamp>)],
        horizon: Timestamp,
    ) -> Result<Vec<DueCheck>> {
        let mut checks = Vec::new();
        for chunk in deadlines.chunks(MAX_CHECKS) {
            let mut select = Query::select();
            for (trigger, rows, floor) in chunk {
                select.expr(rows.first_new(*trigger, *floor, horizon));
                select.expr(rows.schema.fingerprint.as_condition().unwrap_or(Expr::null()));
            }
            let read = |row: &mut Row| {
                let of_deadline = |(_, rows, _): &(_, Self, _)| Ok((rows.take_due_time(row)?, row.take()?));
                chunk.iter().map(of_deadline).collect::<db::Result<Vec<(_, Option<bool>)>>>()
            };
            for ((_, rows, _), (due, is_as_bound)) in chunk.iter().zip(conn.one(select, read).await?) {
                let is_as_bound = match is_as_bound {
                    Some(answer) => answer,
                    None => rows.schema.is_defined_as_bound(conn).await?,
                };
                checks.push(DueCheck { due, schema_changed: !is_as_bound });
            }
        }
        Ok(checks)
    }

    /// A selection of the earliest time among the rows in a span that are not stored as tasks.
    fn first_new(&self, trigger: TriggerId, floor: Option<Timestamp>, horizon: Timestamp) -> SelectStatement {
        let mut rows = self.between(floor, horizon).and_where(self.is_new(trigger)).take();
        if !self.time.codec.sorts_nearly_as_stored() {
            return self.first(rows);
        }
        rows.expr_as(self.time.output(MAIN), "time").order_by_expr(self.time.of(MAIN), Order::Asc).limit(FIRST_ROWS);
        Query::select().expr(Func::min(Expr::col("time"))).from_subquery(rows, "first").take()
    }

    /// Whether no task is stored for the row's key and time.
    ///
    /// It uses scalar subqueries, because a planner with stale statistics turns `NOT EXISTS` into a join
    /// that reads every task for every row, and does the same for a list of states. The first subquery is run
    /// once, and usually settles the matter.
    pub(super) fn is_new(&self, trigger: TriggerId) -> Expr {
        let mut tasks = Query::select();
        let table = self.syntax.own_table("task").alias("k");
        tasks.expr(Expr::cust("1")).from(table.clone()).limit(1);
        self.syntax.use_index(&mut tasks, table, "by_key");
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
}
