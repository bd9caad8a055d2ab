//! Run records.

use sea_query::{Expr, ExprTrait, Order, Query, SelectStatement};

use crate::{
    db::{Conn, Json, Result, Row, Syntax, sql},
    domain::{
        id::{TriggerId, VersionId},
        schedule::Skip,
        task::{
            BATCH_BYTES,
            record::{Outcome, Record},
        },
        time::Timestamp,
    },
};

#[derive(Debug)]
pub struct StoredRecord {
    pub id: i64,
    /// The version of the plugin that was active.
    pub version: i64,
    pub record: Record,
}

/// Stores a record, and returns its id.
pub async fn insert(conn: &mut Conn, trigger: TriggerId, version: VersionId, record: &Record) -> Result<i64> {
    let Record { outcome, tasks, succeeded, scheduled_at, due_at, started_at, ended_at, .. } = *record;
    let insert = sql!(
        "INSERT INTO tickhost.run (trigger_id, version_id, outcome, tasks, succeeded,
                                   scheduled_at, due_at, started_at, ended_at, reason, keys, failures, log)
         VALUES ({trigger}, {version}, {outcome}, {tasks}, {succeeded},
                 {scheduled_at}, {due_at}, {started_at}, {ended_at}, {reason}, {keys}, {failures}, {log})",
        trigger,
        version,
        outcome,
        tasks,
        succeeded,
        scheduled_at,
        due_at,
        started_at,
        ended_at,
        reason = record.reason.as_deref(),
        keys = Json(&record.keys),
        failures = Json(&record.failures),
        log = record.log.as_deref(),
    );
    conn.insert_returning_id(insert, "id").await
}

/// Records a skip. If the trigger's last record is one for the same reason, and no occurrence lies
/// between the two, that record grows instead.
pub async fn skip(conn: &mut Conn, trigger: TriggerId, version: VersionId, skip: &Skip, now: Timestamp) -> Result<()> {
    let newest =
        conn.subquery(sql!("SELECT max(id) FROM tickhost.run WHERE trigger_id = {trigger}", trigger), 1).await?;
    let extend = sql!(
        "UPDATE tickhost.run AS run SET tasks = tasks + {count}, due_at = {last}, ended_at = {now}, reason = {span}
         WHERE id = {newest}
           AND outcome = 'skipped' AND reason LIKE {alike} AND scheduled_at < {first}
           AND NOT EXISTS (SELECT 1 FROM tickhost.task task WHERE task.trigger_id = {trigger} AND task.state = 'pending'
                           AND task.key IS NULL AND task.scheduled_at BETWEEN run.scheduled_at AND {first})",
        trigger,
        now,
        newest,
        count = skip.count,
        first = skip.first,
        last = skip.last,
        span = skip.span(),
        alike = format!("{}%", skip.reason),
    );
    if conn.execute(extend).await? == 0 {
        insert(conn, trigger, version, &Record::skipped(skip, now)).await?;
    }
    Ok(())
}

/// A page of a trigger's records, the newest first. Long records make it shorter.
pub async fn list(
    conn: &mut Conn,
    trigger: TriggerId,
    outcome: Option<Outcome>,
    before: i64,
    limit: u32,
) -> Result<Vec<StoredRecord>> {
    let mut list = newest_first(conn.syntax(), Expr::val(trigger.0), outcome);
    list.expr(columns()).and_where(Expr::col("id").lt(before)).limit(limit.into());
    Ok(conn.page(list, BATCH_BYTES, read).await?.rows)
}

/// A selection, of no columns yet, of a trigger's records or of those with one outcome.
pub(in crate::store) fn newest_first(
    syntax: &'static dyn Syntax,
    trigger: Expr,
    outcome: Option<Outcome>,
) -> SelectStatement {
    let mut select = Query::select();
    let (index, pinned, value): (_, &[_], _) = match outcome {
        None => ("by_trigger", &["trigger_id"], trigger),
        Some(outcome) => {
            select.and_where(Expr::col("trigger_id").eq(trigger));
            ("by_outcome", &["trigger_id", "outcome"], <&str>::from(outcome).into())
        }
    };
    syntax.pin_for_descent(&mut select, pinned[pinned.len() - 1], value);
    syntax.use_index(&mut select, syntax.own_table("run"), index);
    let order = syntax.along_index(pinned, "id", &Order::Desc);
    select.from(syntax.own_table("run")).order_by_expr(order, Order::Desc).take()
}

/// The columns that [`read`] takes.
pub(in crate::store) fn columns() -> Expr {
    Expr::cust(
        "id, version_id, outcome, tasks, succeeded, scheduled_at, due_at, started_at, ended_at, \
         reason, keys, failures, log",
    )
}

pub(in crate::store) fn read(row: &mut Row) -> Result<StoredRecord> {
    Ok(StoredRecord {
        id: row.take()?,
        version: row.take()?,
        record: Record {
            outcome: row.take()?,
            tasks: row.take()?,
            succeeded: row.take()?,
            scheduled_at: row.take()?,
            due_at: row.take()?,
            started_at: row.take()?,
            ended_at: row.take()?,
            reason: row.take()?,
            keys: row.json()?,
            failures: row.json()?,
            log: row.take()?,
        },
    })
}

/// The times in a range for which a schedule's run has succeeded.
pub async fn succeeded_between(
    conn: &mut Conn,
    trigger: TriggerId,
    from: Timestamp,
    to: Timestamp,
) -> Result<Vec<Timestamp>> {
    let times = sql!(
        "SELECT scheduled_at FROM tickhost.run
         WHERE trigger_id = {trigger} AND succeeded > 0 AND scheduled_at BETWEEN {from} AND {to}",
        trigger,
        from,
        to,
    );
    conn.all(times, Row::take).await
}
