//! All that the trigger poller asks, in one statement.

use crate::{
    db::{Conn, Result, Row, sql},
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
    let statement = sql!(
        "WITH summary AS {materialized} (
             SELECT count(*) || ' ' || coalesce(sum(id) || ' ' || sum(revision), '') AS fingerprint,
                    {has_overdue_transactions} AS has_overdue_transactions
             FROM tickhost.trigger)
         SELECT fingerprint, {database_now}, has_overdue_transactions, t.id, revision, cursor,
                (SELECT due_at FROM tickhost.task
                 WHERE trigger_id = t.id AND due_at IS NOT NULL ORDER BY due_at LIMIT 1),
                (SELECT scheduled_at FROM tickhost.task
                 WHERE trigger_id = t.id AND state = 'queued' ORDER BY key LIMIT 1),
                (SELECT min(expires_at) FROM tickhost.lease WHERE trigger_id = t.id),
                coalesce(
                    (SELECT id FROM tickhost.task WHERE trigger_id = t.id AND state = 'dead' ORDER BY key LIMIT 1),
                    (SELECT id FROM tickhost.task WHERE trigger_id = t.id AND state = 'spent' ORDER BY key LIMIT 1)
                ) IS NOT NULL
         FROM summary LEFT JOIN tickhost.trigger t
             ON NOT retired
            AND (fingerprint <> {known} OR kind NOT IN ('cron', 'fixed-rate') OR t.id IN ({with_tasks}))",
        with_tasks = conn.syntax().distinct_values(sql!("tickhost.task"), "trigger_id"),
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
