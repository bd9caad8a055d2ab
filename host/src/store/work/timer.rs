//! Timers: one task for each key.
//!
//! Moving a timer gives it a new id. A run that holds the old one then finds nothing to complete,
//! and cannot commit.

use itertools::Itertools;
use sea_query::Expr;

use crate::{
    db::{Conn, List, Result, Row, Statement, sql},
    domain::{
        id::{TriggerId, VersionId},
        task::{Task, record::Record},
        time::Timestamp,
        trigger::timing::Timing,
    },
    store::{run, task, timer_key},
};

pub(super) const JUST_SET: &str = "another transaction has just set the same timer";

/// Sets or moves timers, whose keys must be distinct.
pub async fn set(conn: &mut Conn, trigger: TriggerId, timers: &[Task]) -> Result<()> {
    if timers.is_empty() {
        return Ok(());
    }
    let (names, rows) = task::rows(conn.syntax(), timers);
    let insert = sql!(
        "INSERT INTO tickhost.task (trigger_id, is_timer, {names})
         SELECT {trigger}, true, new.* FROM {rows} AS new WHERE true",
        trigger,
        names,
        rows,
    );
    if !conn.engine().has_returning {
        let keys = timers.iter().filter_map(|timer| timer.key.as_deref()).collect_vec();
        let locked = timer_key::lock(conn, trigger, &keys).await?;
        let listed = listed(conn, trigger, &keys);
        let old_ids = conn.all(ids(listed.clone()), Row::take).await?;
        task::remove(conn, &old_ids).await?;
        conn.insert_new(insert, timers.len(), JUST_SET).await?;
        return timer_key::point_to(conn, listed, timers.len(), &locked).await;
    }
    let upsert = sql!(
        "{insert} ON CONFLICT (trigger_id, key) WHERE is_timer DO UPDATE
         SET id = excluded.id, scheduled_at = excluded.scheduled_at, payload = excluded.payload, state = excluded.state,
             due_at = excluded.due_at, attempts = 0, setbacks = 0, batch_limit = NULL, error = NULL, checkpoint = NULL",
        insert,
    );
    conn.execute(upsert).await.map(drop)
}

/// Cancels the timers that have these keys, on record, and tells how many there were.
pub async fn cancel(
    conn: &mut Conn,
    trigger: TriggerId,
    version: VersionId,
    keys: Vec<&str>,
    now: Timestamp,
) -> Result<usize> {
    let mut cancelled = remove(conn, trigger, &keys).await?;
    // A delete that waited for a run cannot see the timer that the run set again in its place.
    if cancelled.len() < keys.len() {
        cancelled.extend(remove(conn, trigger, &keys).await?);
    }
    if !cancelled.is_empty() {
        let record = Record::cancelled(&cancelled, &Timing::default(), "the timer was cancelled", now);
        run::insert(conn, trigger, version, &record).await?;
    }
    Ok(cancelled.len())
}

async fn remove(conn: &mut Conn, trigger: TriggerId, keys: &[&str]) -> Result<Vec<Task>> {
    if keys.is_empty() {
        return Ok(Vec::new());
    }
    timer_key::lock(conn, trigger, keys).await?;
    let columns = sql!("{columns}", columns = task::columns());
    let mut condition = listed(conn, trigger, keys);
    if conn.engine().locks_gaps {
        condition = sql!("id IN {found}", found = conn.subquery(ids(condition), 1).await?);
    }
    conn.delete_returning(("task", "id", "trigger_id"), condition, columns, task::read).await
}

fn ids(listed: Statement) -> Statement {
    sql!("SELECT id FROM tickhost.task {index timer} WHERE {listed}", listed)
}

/// The condition that a task is one of these timers.
fn listed(conn: &Conn, trigger: TriggerId, keys: &[&str]) -> Statement {
    sql!(
        "trigger_id = {trigger} AND {is_timer} AND {has_key}",
        trigger,
        is_timer = conn.syntax().is_set("is_timer"),
        has_key = conn.syntax().one_of(Expr::col("key"), List::of(keys.iter().copied())),
    )
}
