//! Questions of many run records at once. Each reads a bounded number of them.

use std::ops::Range;

use chrono::TimeDelta;
use sea_query::{Expr, ExprTrait};

use crate::{
    db::{Conn, List, Result, Row, sql},
    domain::{id::TriggerId, task::record::Outcome, time::Timestamp, trigger::Trigger},
    store::{run, run::StoredRecord},
};

/// The records that one step of a search goes through.
const STEP: u32 = 5000;

/// The records of one outcome that ended in one slice of time.
#[derive(Debug)]
pub struct Sum {
    /// The slice's number. It is negative for records from before the first slice.
    pub index: i64,
    pub outcome: Outcome,
    pub records: u64,
    pub succeeded: u64,
    pub first_scheduled: Timestamp,
    pub most_late: TimeDelta,
    /// From a task's scheduled time to the end of its run.
    pub longest_wait: TimeDelta,
}

/// Sums up a trigger's `most` newest records, in slices that start at `from`.
pub async fn slices(
    conn: &mut Conn,
    trigger: &Trigger,
    from: Timestamp,
    width: TimeDelta,
    most: u32,
) -> Result<Vec<Sum>> {
    let mut newest = run::newest_first(conn.syntax(), Expr::val(trigger.id.0), None);
    newest.expr(Expr::cust("outcome, succeeded, scheduled_at, due_at, started_at, ended_at")).limit(most.into());
    let sums = sql!(
        "SELECT CASE WHEN ended_at < {from} THEN -1
                     ELSE CAST((ended_at - {from} - (ended_at - {from}) % {width}) / {width} AS {integer}) END,
                outcome, count(*),
                CAST(sum(succeeded) AS {integer}), min({since}), max(started_at - due_at), max(ended_at - {since})
         FROM {newest} AS newest GROUP BY 1, 2",
        newest,
        from,
        // A backfill has not been waiting since its occurrences.
        since = Expr::col(if trigger.source().is_schedule() { "due_at" } else { "scheduled_at" }),
        width = width.num_microseconds(),
    );
    let read = |row: &mut Row| {
        Ok(Sum {
            index: row.take()?,
            outcome: row.take()?,
            records: row.take()?,
            succeeded: row.take()?,
            first_scheduled: row.take()?,
            most_late: TimeDelta::microseconds(row.take()?),
            longest_wait: TimeDelta::microseconds(row.take()?),
        })
    };
    conn.all(sums, read).await
}

/// The ids of a search's next step. `None` if there are no records before this one.
pub async fn step_before(conn: &mut Conn, before: i64) -> Result<Option<Range<i64>>> {
    let first = sql!(
        "SELECT min(id) FROM (SELECT id FROM tickhost.run WHERE id < {before} ORDER BY id DESC LIMIT {step}) AS step",
        before,
        step = STEP,
    );
    Ok(conn.one(first, Row::take::<Option<i64>>).await?.map(|first| first..before))
}

/// What a search looks for, and among the records of which triggers.
pub struct SearchTerms<'a> {
    pub key: &'a str,
    pub by_key: Vec<TriggerId>,
    /// An occurrence in the second that starts here.
    pub occurrence: Option<Timestamp>,
    pub by_time: Vec<TriggerId>,
}

/// The newest records among `ids` that may match. Keys have no index, which would cost every task a write.
pub async fn search(
    conn: &mut Conn,
    subject: &SearchTerms<'_>,
    ids: Range<i64>,
    limit: usize,
) -> Result<Vec<(TriggerId, StoredRecord)>> {
    let syntax = conn.syntax();
    let quoted = serde_json::json!(subject.key).to_string();
    let among = |triggers: &[TriggerId]| syntax.one_of(Expr::col("trigger_id"), List::of(triggers.iter().copied()));
    let search = sql!(
        "SELECT trigger_id, {columns} FROM tickhost.run
         WHERE id >= {from} AND id < {to}
           AND CASE WHEN {by_key} THEN {has_key}
                    WHEN {by_time} THEN scheduled_at - 1000000 < {second}
                        AND {second} <= CASE outcome WHEN 'skipped' THEN due_at ELSE scheduled_at END
               END
         ORDER BY id DESC LIMIT {limit}",
        limit,
        from = ids.start,
        to = ids.end,
        columns = run::columns(),
        by_key = among(&subject.by_key),
        has_key = syntax.contains("keys", &quoted).or(syntax.contains("failures", &quoted)),
        by_time = among(&subject.by_time),
        second = subject.occurrence,
    );
    conn.all(search, |row| Ok((row.take()?, run::read(row)?))).await
}
