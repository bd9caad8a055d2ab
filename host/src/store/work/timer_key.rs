//! Keeps timers' keys unique on a database that [locks gaps](crate::db::Engine::locks_gaps).
//!
//! With a unique index on the tasks, the application's transactions would deadlock while moving different timers.
//! So each key has a row here, which names its task and is locked by whoever sets or cancels it.
//! A key's row outlives its task, until [`sweep`] comes to it.

use itertools::Itertools;
use sea_query::Expr;

use crate::{
    db::{Conn, List, Result, Row, Statement, sql},
    domain::id::{TaskId, TriggerId},
    store::retention::STEP,
};

/// The microseconds until a key is first checked, and then between checks.
const FIRST_CHECK: i64 = 60_000_000;
const LATER_CHECKS: i64 = 86_400_000_000;

/// Locks those of the keys that have rows, and returns them.
pub async fn lock(conn: &mut Conn, trigger: TriggerId, keys: &[&str]) -> Result<Vec<String>> {
    if !conn.engine().locks_gaps {
        return Ok(Vec::new());
    }
    // Without a column outside the key, the planner might scan a small table.
    let lock = sql!(
        "SELECT key, task_id FROM tickhost.timer_key {index PRIMARY}
         WHERE trigger_id = {trigger} AND {has_key} {for_update_or_give_way}",
        trigger,
        has_key = conn.syntax().one_of(Expr::col("key"), List::of(keys.iter().copied())),
    );
    conn.all(lock, Row::take).await
}

/// Makes the keys of the tasks that meet `condition` name them. `locked` is what [`lock`] has returned.
pub async fn point_to(conn: &mut Conn, condition: Statement, timers: usize, locked: &[String]) -> Result<()> {
    if !conn.engine().locks_gaps {
        return Ok(());
    }
    let insert = |has_key: Expr| {
        sql!(
            "INSERT INTO tickhost.timer_key (trigger_id, key, task_id, check_at)
             SELECT trigger_id, key, id, {database_now} + {FIRST_CHECK} FROM tickhost.task {index timer}
             WHERE {condition} AND {has_key}",
            FIRST_CHECK,
            condition = condition.clone(),
            has_key,
        )
    };
    let syntax = conn.syntax();
    let known = || List::of(locked.iter().map(String::as_str));
    if !locked.is_empty() {
        let insert = insert(syntax.one_of(Expr::col("key"), known()));
        let or_replace = syntax.or_replace("trigger_id, key", &["task_id", "check_at"]);
        conn.execute(sql!("{insert} {or_replace}", insert, or_replace)).await?;
    }
    if timers > locked.len() {
        let insert = insert(syntax.none_of(Expr::col("key"), known()));
        conn.insert_new(insert, timers - locked.len(), super::timer::JUST_SET).await?;
    }
    Ok(())
}

/// Checks one step's worth of keys, deletes those whose tasks have ended, and tells how many it has checked.
pub async fn sweep(tx: &mut Conn) -> Result<usize> {
    let due = sql!(
        "SELECT trigger_id, key, (SELECT id FROM tickhost.task WHERE id = task_id) FROM tickhost.timer_key
         WHERE check_at <= {database_now} ORDER BY check_at LIMIT {STEP} {for_delete_unless_locked}",
        STEP,
    );
    let read = |row: &mut Row| {
        let key = Expr::tuple([Expr::val(row.take::<i64>()?), Expr::val(row.take::<String>()?)]);
        Ok((key, row.take::<Option<TaskId>>()?.is_some()))
    };
    let checked = tx.all(due, read).await?;
    let listed = |has_task: bool| {
        let keys = checked.iter().filter(|(_, found)| *found == has_task).map(|(key, _)| key.clone()).collect_vec();
        (!keys.is_empty()).then(|| sql!("(trigger_id, key) IN {keys}", keys = Expr::tuple(keys)))
    };
    if let Some(ended) = listed(false) {
        tx.execute(tx.syntax().delete_by_key(sql!("tickhost.timer_key"), "task_id", ended)).await?;
    }
    if let Some(pending) = listed(true) {
        let postpone = sql!(
            "UPDATE tickhost.timer_key {index PRIMARY} SET check_at = {database_now} + {LATER_CHECKS} WHERE {pending}",
            LATER_CHECKS,
            pending
        );
        tx.execute(postpone).await?;
    }
    Ok(checked.len())
}
