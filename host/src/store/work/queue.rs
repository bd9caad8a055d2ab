//! Events that are ordered by key.
//!
//! A key's events run in the order of their ids. Claims go round the keys, so one long key delays
//! the others by a batch at the most.
//!
//! An event that is waiting for a retry, or is dead, blocks its key. Claims withhold the events
//! behind it as they come across them, so that no claim reads them twice. Once the key is free they
//! are released a step at a time: by whatever frees it, and then by each claim that meets the key.
//!
//! A delayed event gets a new id when a claim promotes it. Until then, a new event of its key is
//! stored as delayed too, and is promoted behind it. So adding an event locks no other, and an open
//! transaction of the application's holds up nobody.

use std::collections::HashMap;

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, SelectStatement};

use crate::{
    db::{Conn, List, Result, Row, sql},
    domain::{
        id::{TaskId, TriggerId},
        task::{
            BATCH_BYTES, Standing, State, Task,
            event::{Event, IDS_KEPT},
        },
        time::Timestamp,
        trigger::settings::OnDead,
    },
    store::{idempotency, idempotency::Scope, task},
};

/// The most events that one statement promotes or releases.
const STEP: usize = 5000;

/// Why some of a key's queued events may not run yet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Barrier {
    /// An event that has failed stands before all of them.
    Blocked,
    /// The key is free, but this event and later ones are still withheld.
    WithheldFrom(TaskId),
}

/// Stores events, behind any delayed ones whose time has come. Tells which were not repeats.
pub async fn enqueue(conn: &mut Conn, trigger: TriggerId, events: &[&Event], now: Timestamp) -> Result<Vec<bool>> {
    let ids = events.iter().filter_map(|event| Some((event.id.as_deref()?, None))).collect_vec();
    let claimed = idempotency::claim(conn, Scope::Event(trigger), &ids, Some(now + IDS_KEPT), now).await?;
    let mut claimed = claimed.into_iter();
    let is_new = events.iter().map(|event| event.id.is_none() || claimed.next() == Some(true)).collect_vec();
    let tasks = events.iter().zip(&is_new).filter(|(_, is_new)| **is_new).map(|(event, _)| &event.task).collect_vec();

    let unpromoted = unpromoted(conn, trigger, &tasks, now).await?;
    let as_follower = |task: &Task| {
        let due_at = unpromoted.get(task.key.as_ref()?).filter(|_| task.due_at() <= now)?;
        let standing = Standing { state: State::Delayed, due_at: Some(*due_at), ..task.standing.clone() };
        Some(Task { standing, ..task.clone() })
    };
    let followers = tasks.iter().map(|task| as_follower(task)).collect_vec();
    let tasks =
        tasks.into_iter().zip(&followers).map(|(task, follower)| follower.as_ref().unwrap_or(task)).collect_vec();
    task::insert(conn, trigger, &tasks).await?;
    Ok(is_new)
}

/// Finds which of these tasks' keys have delayed events that are due, and the last due time of each.
async fn unpromoted(
    conn: &mut Conn,
    trigger: TriggerId,
    tasks: &[&Task],
    now: Timestamp,
) -> Result<HashMap<String, Timestamp>> {
    let keys = tasks.iter().filter_map(|task| task.key.as_deref()).unique().collect_vec();
    if keys.is_empty() || due_delayed(conn, trigger, now, 1).await?.is_empty() {
        return Ok(HashMap::new());
    }
    let last = sql!(
        "SELECT key, (SELECT max(due_at) FROM tickhost.task task {index by_key}
                      WHERE trigger_id = {trigger} AND state = 'delayed' AND task.key = listed.key AND due_at <= {now})
         FROM {keys} AS listed",
        trigger,
        now,
        keys = as_rows(conn, &keys),
    );
    let last = conn.all(last, |row| Ok((row.take()?, row.take::<Option<Timestamp>>()?))).await?;
    Ok(last.into_iter().filter_map(|(key, due_at)| Some((key, due_at?))).collect())
}

fn as_rows(conn: &Conn, keys: &[&str]) -> SelectStatement {
    conn.syntax().rows([("key", List::of(keys.iter().copied()))])
}

fn is_listed_key(conn: &Conn) -> Expr {
    conn.syntax().pin(Expr::col(("task", "key")), Expr::col(("listed", "key")))
}

/// The first delayed events whose time has come, each with the length of its payload.
async fn due_delayed(conn: &mut Conn, trigger: TriggerId, now: Timestamp, limit: usize) -> Result<Vec<(TaskId, u64)>> {
    let due = sql!(
        "SELECT id, octet_length(payload) FROM tickhost.task {index by_state_and_due}
         WHERE trigger_id = {trigger} AND state = 'delayed' AND due_at <= {now} ORDER BY due_at, id LIMIT {limit}",
        trigger,
        now,
        limit,
    );
    conn.all(due, |row| Ok((row.take()?, row.take()?))).await
}

/// How many tasks a trigger has stored, counted no further than `limit`.
pub async fn depth(conn: &mut Conn, trigger: TriggerId, limit: u32) -> Result<u64> {
    let count = sql!(
        "SELECT count(*) FROM (SELECT 1 FROM tickhost.task WHERE trigger_id = {trigger} LIMIT {limit}) AS stored",
        trigger,
        limit
    );
    conn.one(count, Row::take).await
}

/// Gives delayed events that are due new ids, which puts them at the end of their keys' order.
/// Tells whether there may be more. The caller holds the trigger's lock.
pub async fn promote(conn: &mut Conn, trigger: TriggerId, now: Timestamp) -> Result<bool> {
    let due = due_delayed(conn, trigger, now, STEP).await?;
    if due.is_empty() {
        return Ok(false);
    }
    let count = task::fitting(due.iter().map(|&(_, bytes)| bytes as usize), BATCH_BYTES);
    let ids = due[..count].iter().map(|&(id, _)| id).collect_vec();
    let copy = sql!(
        "INSERT INTO tickhost.task (trigger_id, scheduled_at, state, key, payload, trace)
         SELECT trigger_id, scheduled_at, 'queued', key, payload, trace
         FROM {ids} AS listed CROSS JOIN tickhost.task task
         WHERE task.id = listed.id
         ORDER BY due_at, task.id",
        ids = conn.syntax().rows([("id", List::of(ids.iter().copied()))]),
    );
    conn.execute(copy).await?;
    task::remove(conn, &ids).await?;
    Ok(count < due.len() || count == STEP)
}

/// The barriers of those of these keys that have one.
pub async fn barriers(
    conn: &mut Conn,
    trigger: TriggerId,
    keys: &[&str],
    on_dead: OnDead,
) -> Result<HashMap<String, Barrier>> {
    let barriers = sql!(
        "SELECT key, true, id FROM tickhost.task {index by_key}
         WHERE trigger_id = {trigger} AND state = 'pending' AND {listed}
         UNION ALL
         SELECT key, true, id FROM tickhost.task {index by_key}
         WHERE trigger_id = {trigger} AND state = 'dead' AND {listed} AND {dead_block}
         UNION ALL
         SELECT key, false, (
             SELECT id FROM tickhost.task task {index by_key}
             WHERE trigger_id = {trigger} AND state = 'withheld' AND {is_listed_key}
             ORDER BY task.key, id LIMIT 1)
         FROM {keys} AS listed
         WHERE (SELECT key FROM tickhost.task {index by_key} WHERE trigger_id = {trigger} AND state = 'withheld'
                ORDER BY key LIMIT 1) IS NOT NULL",
        trigger,
        is_listed_key = is_listed_key(conn),
        dead_block = Expr::Constant((on_dead == OnDead::Hold).into()),
        listed = conn.syntax().one_of(Expr::col("key"), List::of(keys.iter().copied())),
        keys = as_rows(conn, keys),
    );
    let read = |row: &mut Row| {
        let key: String = row.take()?;
        let is_blocked: bool = row.take()?;
        let Some(first) = row.take::<Option<TaskId>>()? else { return Ok(None) };
        let barrier = if is_blocked { Barrier::Blocked } else { Barrier::WithheldFrom(first) };
        Ok(Some((key, barrier)))
    };
    let barriers = conn.all(barriers, read).await?;
    Ok(barriers.into_iter().flatten().into_grouping_map().min())
}

pub async fn withhold(conn: &mut Conn, ids: &[TaskId]) -> Result<()> {
    set_state(conn, ids, State::Withheld).await
}

/// Puts the first withheld events of each key back in its order. If a key is still blocked, a claim
/// withholds them again.
pub async fn release(conn: &mut Conn, trigger: TriggerId, keys: &[&str]) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let ids = first_withheld(conn, trigger, keys, STEP.div_ceil(keys.len())).await?;
    set_state(conn, &ids, State::Queued).await
}

/// The first withheld events of these keys, so many of `each`.
async fn first_withheld(conn: &mut Conn, trigger: TriggerId, keys: &[&str], each: usize) -> Result<Vec<TaskId>> {
    let first = |has_key: Expr| {
        sql!(
            "SELECT id FROM tickhost.task task {index by_key}
             WHERE trigger_id = {trigger} AND state = 'withheld' AND {has_key} ORDER BY task.key, id LIMIT {each}",
            trigger,
            has_key,
            each,
        )
    };
    if !conn.engine().has_correlated_tables {
        let mut ids = Vec::new();
        for &key in keys {
            ids.extend(conn.all(first(Expr::col("key").eq(key)), Row::take::<TaskId>).await?);
        }
        return Ok(ids);
    }
    // The ids come as text, because not every database has a lateral join.
    let lists = sql!(
        "SELECT (SELECT string_agg(CAST(id AS text), ' ') FROM ({first}) AS first) FROM {keys} AS listed",
        first = first(is_listed_key(conn)),
        keys = as_rows(conn, keys),
    );
    let lists = conn.all(lists, Row::take::<Option<String>>).await?;
    let ids = lists.iter().flatten().flat_map(|list| list.split(' '));
    Ok(ids.filter_map(|id| id.parse().ok()).map(TaskId).collect())
}

/// Releases the keys that dead events have blocked, for a trigger whose dead events no longer do.
pub async fn release_behind_dead(conn: &mut Conn, trigger: TriggerId) -> Result<()> {
    let mut after = String::new();
    loop {
        let page = sql!(
            "SELECT key FROM tickhost.task {index by_key}
             WHERE trigger_id = {trigger} AND state = 'dead' AND key > {after} ORDER BY key LIMIT {step}",
            trigger,
            after = after.as_str(),
            step = STEP,
        );
        let mut keys = conn.all(page, Row::take::<String>).await?;
        release(conn, trigger, &keys.iter().map(String::as_str).dedup().collect_vec()).await?;
        match keys.pop() {
            Some(last) if last > after => after = last,
            _ => return Ok(()),
        }
    }
}

async fn set_state(conn: &mut Conn, ids: &[TaskId], state: State) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let listed = conn.syntax().one_of(Expr::col("id"), List::of(ids.iter().copied()));
    conn.execute(sql!("UPDATE tickhost.task SET state = {state} WHERE {listed}", state, listed)).await.map(drop)
}
