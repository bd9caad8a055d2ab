//! Lists a trigger's tasks.

use sea_query::{Expr, ExprTrait, Order, Query};
use strum::VariantNames;

use super::{columns, read};
use crate::{
    db::{Conn, Result, Row, Syntax, pages, sql},
    domain::{
        id::{TaskId, TriggerId},
        task::{BATCH_BYTES, State, Task},
        time,
        time::Timestamp,
        trigger::Trigger,
    },
    store::backlog,
};

/// Chooses some of a trigger's tasks. A field that is `None` matches every task.
#[derive(Debug, Clone, Copy, Default)]
pub struct TaskFilter<'a> {
    pub state: Option<State>,
    pub key: Option<&'a str>,
    /// A part of the error's text.
    pub error: Option<&'a str>,
    /// The task is scheduled in the second that starts here.
    pub second: Option<Timestamp>,
}

impl TaskFilter<'_> {
    /// To a schedule, a key that is a time means the occurrence at that time.
    pub fn of(self, trigger: &Trigger) -> Self {
        let second = self.key.filter(|_| trigger.source().is_schedule()).and_then(|key| time::parse(key).ok());
        Self { second, key: self.key.filter(|_| second.is_none()), ..self }
    }

    fn condition(self, syntax: &'static dyn Syntax) -> Expr {
        let conditions = [
            self.state.map(|state| Expr::col("state").eq(<&str>::from(state))),
            // Naming every state lets the index on state and key find a key.
            self.key.map(|key| Expr::col("state").is_in(State::VARIANTS.iter().copied()).and(Expr::col("key").eq(key))),
            self.error.map(|part| Expr::col("error").is_not_null().and(syntax.contains("error", part))),
            self.second.map(|at| at.timestamp_micros()).map(|at| Expr::col("scheduled_at").between(at, at + 999_999)),
        ];
        conditions.into_iter().flatten().fold(Expr::Constant(true.into()), Expr::and)
    }
}

/// A page of a trigger's tasks, by id.
pub async fn list(
    conn: &mut Conn,
    trigger: TriggerId,
    filter: TaskFilter<'_>,
    mut after: TaskId,
    limit: u32,
) -> Result<Vec<Task>> {
    let syntax = conn.syntax();
    let indexed = TaskFilter { state: filter.state, key: filter.key, ..TaskFilter::default() };
    let mut candidates = backlog::tasks_of(syntax, &[trigger]).and_where(indexed.condition(syntax)).take();
    let is_few = pages::fit_in_one(conn, &candidates).await?;
    if !is_few {
        // No index has a trigger's tasks by id, so many are found sooner among all tasks, a page at a time.
        candidates = Query::select().from(syntax.own_table("task")).take();
    }
    candidates.expr(Expr::cust("*")).order_by("id", Order::Asc).limit(pages::ROWS);

    let mut tasks = Vec::new();
    loop {
        let page = candidates.clone().and_where(Expr::col("id").gt(after.0)).take();
        let list = sql!(
            "SELECT {columns} FROM {page} AS page WHERE trigger_id = {trigger} AND {chosen} ORDER BY id LIMIT {limit}",
            page = page.clone(),
            trigger,
            limit = limit as usize - tasks.len(),
            columns = columns(),
            chosen = filter.condition(syntax),
        );
        let bytes_so_far: usize = tasks.iter().map(Task::size).sum();
        let found = conn.page(list, BATCH_BYTES.saturating_sub(bytes_so_far), read).await?;
        tasks.extend(found.rows);
        if is_few || found.cut.is_some() || tasks.len() == limit as usize {
            return Ok(tasks);
        }
        match conn.one(sql!("SELECT max(id) FROM {page} AS page", page), Row::take).await? {
            Some(last) => after = last,
            None => return Ok(tasks),
        }
    }
}

/// The times in a range for which a trigger has a task.
pub async fn scheduled_between(
    conn: &mut Conn,
    trigger: TriggerId,
    from: Timestamp,
    to: Timestamp,
) -> Result<Vec<Timestamp>> {
    let times = sql!(
        "SELECT scheduled_at FROM tickhost.task WHERE trigger_id = {trigger} AND scheduled_at BETWEEN {from} AND {to}",
        trigger,
        from,
        to
    );
    conn.all(times, Row::take).await
}
