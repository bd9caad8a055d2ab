//! Finds the tasks that may run next.

use sea_query::{Expr, ExprTrait};

use super::{columns, read};
use crate::{
    db::{Conn, List, Lock, Page, Result, Row, sql},
    domain::{
        id::{TaskId, TriggerId},
        task::{BATCH_BYTES, State, Task},
        time::Timestamp,
        trigger::{Source, Trigger},
    },
};

/// Pending tasks that are due, and are leased neither by id nor by key. The longest due come first,
/// or those after a due time and id.
pub async fn due(
    conn: &mut Conn,
    trigger: &Trigger,
    (ids, keys): (&[TaskId], &[&str]),
    after: Option<(Timestamp, TaskId)>,
    now: Timestamp,
    limit: usize,
) -> Result<Page<Task>> {
    let syntax = conn.syntax();
    let past_the_start = match after {
        Some((due_at, id)) => {
            let start = vec![Expr::val(due_at.timestamp_micros()), Expr::val(id.0)];
            syntax.after(vec![Expr::col("due_at"), Expr::col("id")], start)
        }
        None => Expr::Constant(true.into()),
    };
    // A timer that an open transaction has moved is left until that ends.
    let is_timer = *trigger.source() == Source::Timer;
    let unless_moving = if is_timer { syntax.lock_clause(Lock::ForShareUnlessLocked) } else { "" };
    // `state = 'pending'` would tempt the planner to the index on state, and to sort.
    let due = sql!(
        "SELECT {columns} FROM tickhost.task {index by_due}
         WHERE trigger_id = {trigger} AND due_at <= {now} AND {past_the_start} AND state <> 'delayed'
           AND {free_id} AND (key IS NULL OR {free_key})
         ORDER BY due_at, id LIMIT {limit} {unless_moving}",
        now,
        limit,
        past_the_start,
        trigger = trigger.id,
        columns = columns(),
        free_id = syntax.none_of(Expr::col("id"), List::of(ids.iter().copied())),
        free_key = syntax.none_of(Expr::col("key"), List::of(keys.iter().copied())),
        unless_moving = Expr::cust(unless_moving),
    );
    conn.page(due, BATCH_BYTES, read).await
}

/// Tasks in one state whose keys sort after `after`, key by key.
pub async fn after_key(
    conn: &mut Conn,
    trigger: TriggerId,
    state: State,
    after: &str,
    limit: usize,
) -> Result<Page<Task>> {
    let page = sql!(
        "SELECT {columns} FROM tickhost.task {index by_key}
         WHERE trigger_id = {trigger} AND state = {state} AND key > {after} ORDER BY key, id LIMIT {limit}",
        trigger,
        state,
        after,
        limit,
        columns = columns(),
    );
    conn.page(page, BATCH_BYTES, read).await
}

/// The first due time after `now`.
pub async fn next_due(conn: &mut Conn, trigger: TriggerId, now: Timestamp) -> Result<Option<Timestamp>> {
    let next =
        sql!("SELECT min(due_at) FROM tickhost.task WHERE trigger_id = {trigger} AND due_at > {now}", trigger, now);
    conn.one(next, Row::take).await
}

/// Counts a schedule's own occurrences that are not leased: those that have yet to start, and
/// those between attempts.
pub async fn occurrences(conn: &mut Conn, trigger: TriggerId, leased: &[TaskId]) -> Result<(u64, u64)> {
    let count = sql!(
        "SELECT count(*) - count(coalesce(error, checkpoint)), count(coalesce(error, checkpoint)) FROM tickhost.task
         WHERE trigger_id = {trigger} AND state = 'pending' AND key IS NULL AND {free}",
        trigger,
        free = conn.syntax().none_of(Expr::col("id"), List::of(leased.iter().copied())),
    );
    conn.one(count, |row| Ok((row.take()?, row.take()?))).await
}

/// The oldest pending task that has this key, due or not.
pub async fn first(conn: &mut Conn, trigger: TriggerId, key: Option<&str>) -> Result<Option<Task>> {
    let first = sql!(
        "SELECT {columns} FROM tickhost.task {index by_key}
         WHERE trigger_id = {trigger} AND state = 'pending' AND {keyed} ORDER BY key, id LIMIT 1",
        trigger,
        columns = columns(),
        keyed = key.map_or(Expr::col("key").is_null(), |key| Expr::col("key").eq(key)),
    );
    conn.optional(first, read).await
}
