//! What the slow poll asks, in one statement.

use crate::{
    db::{Conn, Result, Row, sql},
    domain::{id::TriggerId, time::Timestamp},
};

pub struct Survey {
    /// Changes whenever a trigger is added, edited or removed.
    pub edition: String,
    pub database_now: Timestamp,
    pub needs_watchdog: bool,
    pub outlooks: Vec<Outlook>,
}

#[derive(Debug)]
pub struct Outlook {
    pub id: TriggerId,
    pub revision: i64,
    pub cursor: Option<Timestamp>,
    /// When it next has a task due or a lease that ends.
    pub due: Option<Timestamp>,
    /// It has dead or spent tasks.
    pub has_ended_tasks: bool,
}

/// Looks at the triggers that are in use. While the edition is the `known` one, it leaves out the
/// schedules that have no tasks and whose next time any host can work out.
pub async fn take(conn: &mut Conn, known: &str) -> Result<Survey> {
    let statement = sql!(
        "WITH RECURSIVE busy (id) AS (
             SELECT min(trigger_id) FROM tickhost.task
             UNION ALL
             SELECT (SELECT min(trigger_id) FROM tickhost.task WHERE trigger_id > busy.id) FROM busy WHERE id IS NOT NULL),
         whole AS MATERIALIZED (
             SELECT count(*) || ' ' || coalesce(sum(id) || ' ' || sum(revision), '') AS edition, {needs_watchdog} AS needs_watchdog
             FROM tickhost.trigger)
         SELECT edition, {database_now}, needs_watchdog, t.id, revision, cursor,
                (SELECT min(due_at) FROM tickhost.task WHERE trigger_id = t.id AND due_at IS NOT NULL),
                (SELECT scheduled_at FROM tickhost.task WHERE trigger_id = t.id AND state = 'queued' ORDER BY key LIMIT 1),
                (SELECT min(expires_at) FROM tickhost.lease WHERE trigger_id = t.id),
                (SELECT state FROM tickhost.task WHERE trigger_id = t.id AND state IN ('dead', 'spent') ORDER BY state LIMIT 1) IS NOT NULL
         FROM whole LEFT JOIN tickhost.trigger t
           ON NOT retired AND (edition <> {known} OR kind NOT IN ('cron', 'fixed-rate') OR t.id IN (SELECT id FROM busy))",
        known,
        needs_watchdog = conn.db().backend().has_overdue_transactions(),
    );
    let mut survey = Survey {
        edition: String::new(),
        database_now: Timestamp::UNIX_EPOCH,
        needs_watchdog: false,
        outlooks: Vec::new(),
    };
    let read = |row: &mut Row| {
        (survey.edition, survey.database_now, survey.needs_watchdog) = (row.take()?, row.take()?, row.take()?);
        let Some(id) = row.take()? else { return Ok(()) };
        let (revision, cursor) = (row.take()?, row.take()?);
        let times: [Option<Timestamp>; 3] = [row.take()?, row.take()?, row.take()?];
        survey.outlooks.push(Outlook {
            id,
            revision,
            cursor,
            due: times.into_iter().flatten().min(),
            has_ended_tasks: row.take()?,
        });
        Ok(())
    };
    conn.all(statement, read).await?;
    Ok(survey)
}
