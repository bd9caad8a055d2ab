//! Run records.

use sea_query::{Expr, ExprTrait};

use super::db::{Conn, Json, Result, Row, sql};
use crate::domain::{
    id::{TriggerId, VersionId},
    record::{Outcome, Record},
    schedule::Skip,
    time::Timestamp,
};

#[derive(Debug, serde::Serialize, utoipa::ToSchema)]
pub struct Run {
    pub id: i64,
    /// The version of the plugin that was active.
    pub version: i64,
    #[serde(flatten)]
    pub record: Record,
}

pub async fn insert(conn: &mut Conn, trigger: TriggerId, version: VersionId, record: &Record) -> Result<()> {
    let Record { outcome, tasks, succeeded, scheduled_at, started_at, ended_at, .. } = *record;
    let insert = sql!(
        "INSERT INTO tickhost.run (trigger_id, version_id, outcome, tasks, succeeded, scheduled_at, started_at, ended_at, reason, keys, failures, log)
         VALUES ({trigger}, {version}, {outcome}, {tasks}, {succeeded}, {scheduled_at}, {started_at}, {ended_at}, {reason}, {keys}, {failures}, {log})",
        trigger, version, outcome, tasks, succeeded, scheduled_at, started_at, ended_at,
        reason = record.reason.as_deref(), keys = Json(&record.keys), failures = Json(&record.failures), log = record.log.as_deref(),
    );
    conn.execute(insert).await.map(drop)
}

/// Records a skip. If the trigger's last record is one for the same reason, and no occurrence lies
/// between the two, that record grows instead.
pub async fn skip(conn: &mut Conn, trigger: TriggerId, version: VersionId, skip: &Skip, now: Timestamp) -> Result<()> {
    let extend = sql!(
        "UPDATE tickhost.run AS run SET tasks = tasks + {count}, ended_at = {now}, reason = {span}
         WHERE id = (SELECT max(id) FROM tickhost.run WHERE trigger_id = {trigger})
           AND outcome = 'skipped' AND reason LIKE {alike} AND scheduled_at < {first}
           AND NOT EXISTS (SELECT 1 FROM tickhost.task task WHERE task.trigger_id = {trigger} AND task.state = 'pending'
                           AND task.key IS NULL AND task.scheduled_at BETWEEN run.scheduled_at AND {first})",
        trigger,
        now,
        count = skip.count,
        first = skip.first,
        span = skip.span(),
        alike = format!("{}%", skip.reason),
    );
    if conn.execute(extend).await? == 0 {
        insert(conn, trigger, version, &Record::skipped(skip, now)).await?;
    }
    Ok(())
}

/// A page of a trigger's records, the newest first.
pub async fn list(
    conn: &mut Conn,
    trigger: TriggerId,
    outcome: Option<Outcome>,
    before: i64,
    limit: u32,
) -> Result<Vec<Run>> {
    let list = sql!(
        "SELECT id, version_id, outcome, tasks, succeeded, scheduled_at, started_at, ended_at, reason, keys, failures, log
         FROM tickhost.run WHERE trigger_id = {trigger} AND {chosen} AND id < {before} ORDER BY id DESC LIMIT {limit}",
        trigger, before, limit,
        chosen = outcome.map_or(Expr::Constant(true.into()), |outcome| Expr::col("outcome").eq(<&str>::from(outcome))),
    );
    let read = |row: &mut Row| {
        Ok(Run {
            id: row.take()?,
            version: row.take()?,
            record: Record {
                outcome: row.take()?,
                tasks: row.take()?,
                succeeded: row.take()?,
                scheduled_at: row.take()?,
                started_at: row.take()?,
                ended_at: row.take()?,
                reason: row.take()?,
                keys: row.json()?,
                failures: row.json()?,
                log: row.take()?,
            },
        })
    };
    conn.all(list, read).await
}

/// The times in a range for which a schedule's run has succeeded.
pub async fn succeeded_between(
    conn: &mut Conn,
    trigger: TriggerId,
    from: Timestamp,
    to: Timestamp,
) -> Result<Vec<Timestamp>> {
    let times = sql!(
        "SELECT scheduled_at FROM tickhost.run WHERE trigger_id = {trigger} AND succeeded > 0 AND scheduled_at BETWEEN {from} AND {to}",
        trigger,
        from,
        to,
    );
    conn.all(times, Row::take).await
}
