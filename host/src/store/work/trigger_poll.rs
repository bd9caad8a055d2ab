//! All that the trigger poller asks, in one statement.

use sea_query::{Expr, Order};

use crate::{
    db::{Conn, Result, Row, Statement, Syntax, sql},
    domain::{id::TriggerId, time::Timestamp},
};

pub struct TriggerPoll {
    /// Changes whenever a trigger is added, edited or removed.
    pub fingerprint: String,
    pub database_now: Timestamp,
    /// Some host has kept a transaction open for longer than its limit.
    pub has_overdue_transactions: bool,
    pub triggers: Vec<PolledTrigger>,
}

#[derive(Debug)]
pub struct PolledTrigger {
    pub id: TriggerId,
    pub revision: i64,
    /// How far a schedule's occurrences have been planned.
    pub cursor: Option<Timestamp>,
    /// When the trigger next has a task due or a lease that ends.
    pub due: Option<Timestamp>,
    /// The trigger has dead or spent tasks.
    pub has_ended_tasks: bool,
}

/// Reads the triggers that are in use. While the fingerprint is the `known` one, it leaves out the
/// schedules that have no tasks and whose next time any host can work out.
pub async fn poll(conn: &mut Conn, known: &str) -> Result<TriggerPoll> {
    let syntax = conn.syntax();
    let first_by_key = |value, state| first_in_state(syntax, value, state, "by_key", "key");
    let statement = sql!(
        "WITH summary AS {materialized} (
             SELECT count(*) || ' ' || coalesce(sum(id) || ' ' || sum(revision), '') AS fingerprint,
                    {has_overdue_transactions} AS has_overdue_transactions
             FROM tickhost.trigger)
         SELECT fingerprint, {database_now}, has_overdue_transactions, t.id, revision, cursor,
                {timed_task}, {queued_event},
                (SELECT min(expires_at) FROM tickhost.lease WHERE trigger_id = t.id),
                coalesce({dead_task}, {spent_task}) IS NOT NULL
         FROM summary LEFT JOIN tickhost.trigger t
             ON NOT retired AND (fingerprint <> {known} OR kind NOT IN ('cron', 'fixed-rate') OR {has_tasks})",
        timed_task = first_due_time(conn),
        queued_event = first_by_key("scheduled_at", "'queued'"),
        dead_task = first_by_key("id", "'dead'"),
        spent_task = first_by_key("id", "'spent'"),
        has_tasks = syntax.occurs_in(Expr::cust("t.id"), sql!("tickhost.task {index by_due}"), "trigger_id"),
        known,
        has_overdue_transactions = conn.db().backend().has_overdue_transactions(),
    );
    let mut poll = TriggerPoll {
        fingerprint: String::new(),
        database_now: Timestamp::UNIX_EPOCH,
        has_overdue_transactions: false,
        triggers: Vec::new(),
    };
    let read = |row: &mut Row| {
        poll.fingerprint = row.take()?;
        poll.database_now = row.take()?;
        poll.has_overdue_transactions = row.take()?;
        // With no trigger to list, the one row has only the summary.
        let Some(id) = row.take()? else { return Ok(()) };
        let revision = row.take()?;
        let cursor = row.take()?;
        let timed_task: Option<Timestamp> = row.take()?;
        let queued_event: Option<Timestamp> = row.take()?;
        let lease_expiry: Option<Timestamp> = row.take()?;
        let has_ended_tasks = row.take()?;
        let due = [timed_task, queued_event, lease_expiry].into_iter().flatten().min();
        poll.triggers.push(PolledTrigger { id, revision, cursor, due, has_ended_tasks });
        Ok(())
    };
    conn.all(statement, read).await?;
    Ok(poll)
}

/// The earliest due time among the tasks of the trigger `t`.
fn first_due_time(conn: &Conn) -> Statement {
    if conn.engine().has_correlated_tables {
        return sql!(
            "(SELECT due_at FROM tickhost.task WHERE trigger_id = t.id AND due_at IS NOT NULL ORDER BY due_at LIMIT 1)"
        );
    }
    // Only these states have a due time.
    let [pending, delayed] = ["'pending'", "'delayed'"]
        .map(|state| first_in_state(conn.syntax(), "due_at", state, "by_state_and_due", "due_at"));
    sql!("coalesce(least({pending}, {delayed}), {pending}, {delayed})", pending, delayed)
}

/// A column of the first task of the trigger `t` that is in a state, along an index that goes on with `order`.
fn first_in_state(
    syntax: &dyn Syntax,
    column: &'static str,
    state: &'static str,
    index: &str,
    order: &'static str,
) -> Statement {
    sql!(
        "(SELECT {column} FROM tickhost.task {hint} WHERE trigger_id = t.id AND state = {state} ORDER BY {order} LIMIT 1)",
        column = sql!(column),
        state = sql!(state),
        hint = Expr::cust(syntax.index_hint(index)),
        order = syntax.along_index(&["trigger_id", "state"], order, &Order::Asc),
    )
}
