//! Events that are ordered by key.
//!
//! A key's events run in the order of their ids. Claims go round the keys, so one long key delays
//! the others by a batch at the most. An event that is waiting for a retry, or is dead, blocks its
//! key; the events behind it are set aside as claims come across them, so that no claim reads them twice.

use std::collections::HashSet;

use itertools::Itertools;
use sea_query::Expr;

use super::{
    db::{Conn, List, Result, Row, sql},
    idempotency::{self, Scope},
    task,
};
use crate::domain::{
    event::{Event, IDS_KEPT},
    id::{TaskId, TriggerId},
    task::{Standing, State},
    time::Timestamp,
    trigger_settings::OnDead,
};

/// The most delayed events that one statement brings into the order.
const MAX_PROMOTED: usize = 10_000;

/// Stores events, behind any delayed ones whose time has come. Tells which were not repeats.
pub async fn enqueue(conn: &mut Conn, trigger: TriggerId, events: &[&Event], now: Timestamp) -> Result<Vec<bool>> {
    let ids = events.iter().filter_map(|event| Some((event.id.as_deref()?, None))).collect_vec();
    let mut claimed =
        idempotency::claim(conn, Scope::Event(trigger), &ids, Some(now + IDS_KEPT), now).await?.into_iter();
    let is_new = events.iter().map(|event| event.id.is_none() || claimed.next() == Some(true)).collect_vec();
    let tasks = events.iter().zip(&is_new).filter(|(_, is_new)| **is_new).map(|(event, _)| &event.task).collect_vec();
    if tasks.iter().any(|task| task.key.is_some()) {
        while promote(conn, trigger, now).await? {}
    }
    task::insert(conn, trigger, &tasks).await?;
    Ok(is_new)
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
/// Tells whether there may be more.
pub async fn promote(conn: &mut Conn, trigger: TriggerId, now: Timestamp) -> Result<bool> {
    let take = sql!(
        "DELETE FROM tickhost.task WHERE id IN (
             SELECT id FROM tickhost.task WHERE trigger_id = {trigger} AND state = 'delayed' AND due_at <= {now}
             ORDER BY due_at, id LIMIT {limit})
         RETURNING {columns}",
        trigger,
        now,
        limit = MAX_PROMOTED,
        columns = task::columns(),
    );
    let mut events = conn.all(take, task::read).await?;
    events.sort_by_key(|event| (event.scheduled_at, event.id));
    for event in &mut events {
        event.standing = Standing::new(State::Queued, None);
    }
    task::insert(conn, trigger, &events).await?;
    Ok(events.len() == MAX_PROMOTED)
}

/// Which of these keys are blocked.
pub async fn blocked(conn: &mut Conn, trigger: TriggerId, keys: &[&str], on_dead: OnDead) -> Result<HashSet<String>> {
    let blocked = sql!(
        "SELECT key FROM tickhost.task WHERE trigger_id = {trigger} AND state IN ({blocking}) AND {listed}",
        trigger,
        blocking = Expr::cust(if on_dead == OnDead::Hold { "'pending', 'dead'" } else { "'pending'" }),
        listed = conn.dialect().one_of(Expr::col("key"), List::of(keys.iter().copied())),
    );
    Ok(conn.all(blocked, Row::take).await?.into_iter().collect())
}

pub async fn withhold(conn: &mut Conn, ids: &[TaskId]) -> Result<()> {
    let listed = conn.dialect().one_of(Expr::col("id"), List::of(ids.iter().copied()));
    conn.execute(sql!("UPDATE tickhost.task SET state = 'withheld' WHERE {listed}", listed)).await.map(drop)
}

/// Puts withheld events back in the order: those of the given keys, or else all. If a key is still
/// blocked, a claim sets them aside again.
pub async fn release(conn: &mut Conn, trigger: TriggerId, keys: Option<&[&str]>) -> Result<()> {
    let listed = match keys {
        Some([]) => return Ok(()),
        Some(keys) => conn.dialect().one_of(Expr::col("key"), List::of(keys.iter().copied())),
        None => Expr::Constant(true.into()),
    };
    let release = sql!(
        "UPDATE tickhost.task SET state = 'queued' WHERE trigger_id = {trigger} AND state = 'withheld' AND {listed}",
        trigger,
        listed
    );
    conn.execute(release).await.map(drop)
}
