//! Deletes old records and expired keys, a step at a time. Only a removed trigger's tasks are deleted here.

use itertools::Itertools;
use sea_query::{Expr, ExprTrait, Query};

use crate::{
    db::{Conn, JoinedWrite, List, Result, Row, pages, sql},
    domain::{id::TriggerId, task::record::Outcome, time::Timestamp},
    store::{removal, removal::Removed, timer_key},
};

/// The most rows that one transaction deletes.
pub const STEP: usize = 1000;

/// The records of one trigger that have one outcome.
pub type Class = (TriggerId, Outcome);

/// What a step deletes some of.
#[derive(Debug, Clone, Copy)]
pub enum Deletable {
    RecordsBefore(Timestamp),
    /// A class's records up to and including this id.
    RecordsOf(Class, i64),
    KeysExpiredBy(Timestamp),
    KeysOfEndedTimers,
    LeftBy(Removed),
}

/// Counts the records after this id, a page at a time: each entry has a class, a count, and the last id.
pub async fn records_after(conn: &mut Conn, id: i64) -> Result<Vec<(Class, u64, i64)>> {
    let records = Query::select().from(conn.syntax().own_table("run")).and_where(Expr::col("id").gt(id)).take();
    let mut counts = Vec::new();
    for mut page in pages::split(conn, records, &["id"]).await? {
        page.columns(["id", "trigger_id", "outcome"]);
        let count = sql!("SELECT trigger_id, outcome, count(*), max(id) FROM {page} AS page GROUP BY 1, 2", page);
        let read = |row: &mut Row| {
            let class: Class = (row.take()?, row.take()?);
            Ok((class, row.take()?, row.take()?))
        };
        counts.extend(conn.all(count, read).await?);
    }
    Ok(counts)
}

/// The records of a class that are not among its `kept` newest.
pub async fn surplus(conn: &mut Conn, class: Class, kept: u32) -> Result<Option<Deletable>> {
    let (trigger, outcome) = class;
    let newest = sql!(
        "SELECT id FROM tickhost.run {index by_outcome} WHERE trigger_id = {trigger} AND outcome = {outcome}
         ORDER BY id DESC LIMIT 1 OFFSET {kept}",
        trigger,
        outcome,
        kept
    );
    Ok(conn.optional(newest, Row::take).await?.map(|id| Deletable::RecordsOf(class, id)))
}

/// Deletes one step's worth of rows, and tells how many.
pub async fn step(tx: &mut Conn, deletable: Deletable) -> Result<usize> {
    match deletable {
        Deletable::LeftBy(removed) => removal::step(tx, removed).await,
        Deletable::KeysOfEndedTimers => timer_key::sweep(tx).await,
        Deletable::RecordsBefore(time) => {
            records(tx, Expr::col("ended_at").lt(time.timestamp_micros()), "by_age", "ended_at").await
        }
        Deletable::RecordsOf((trigger, outcome), last) => {
            let class = Expr::col("trigger_id").eq(trigger.0).and(Expr::col("outcome").eq(<&str>::from(outcome)));
            records(tx, class.and(Expr::col("id").lte(last)), "by_outcome", "id").await
        }
        Deletable::KeysExpiredBy(now) => {
            let expired = sql!(
                "SELECT scope, owner_id, key FROM tickhost.idempotency {index by_expiry} WHERE expires_at <= {now}
                 ORDER BY expires_at LIMIT {step} {for_delete_unless_locked}",
                now,
                step = STEP,
            );
            let expired = tx.subquery(expired, 3).await?;
            let listed = sql!("(scope, owner_id, key) IN {expired}", expired);
            Ok(tx.execute(tx.syntax().delete_by_key(sql!("tickhost.idempotency"), "digest", listed)).await? as usize)
        }
    }
}

/// Deletes the first records that meet the condition. A backfill tells by the records which occurrences have
/// succeeded, so each schedule notes how far that has been forgotten.
async fn records(tx: &mut Conn, condition: Expr, index: &str, order: &'static str) -> Result<usize> {
    let chosen = sql!(
        "SELECT id FROM tickhost.run {hint} WHERE {condition} ORDER BY {order} LIMIT {step} {for_delete_unless_locked}",
        hint = Expr::cust(tx.syntax().index_hint(index)),
        condition,
        order = Expr::col(order),
        step = STEP,
    );
    let is_chosen = sql!("id IN {chosen}", chosen = tx.subquery(chosen, 1).await?);
    let columns = sql!("trigger_id, CASE WHEN succeeded > 0 THEN scheduled_at END");
    let read = |row: &mut Row| Ok((row.take::<TriggerId>()?, row.take::<Option<Timestamp>>()?));
    let deleted = tx.delete_returning(("run", "id", "trigger_id"), is_chosen, columns, read).await?;
    let latest = deleted.iter().filter_map(|&(trigger, at)| Some((trigger, at?))).into_grouping_map().max();
    if !latest.is_empty() {
        let triggers = List::of(latest.keys().copied());
        let times = List::of(latest.values().copied());
        let write = JoinedWrite {
            table: sql!("tickhost.trigger"),
            index: Some("PRIMARY".into()),
            input: Some(tx.syntax().rows([("id", triggers), ("at", times)])),
            condition: Expr::cust(
                "t.id = input.id AND t.kind IN ('cron', 'fixed-rate', 'fixed-delay')
                 AND coalesce(t.forgotten_until < input.at, true)",
            ),
        };
        let forget = tx.syntax().update(write, vec![("forgotten_until".into(), Expr::cust("input.at"))]);
        tx.execute(forget).await?;
    }
    Ok(deleted.len())
}

/// The latest occurrence of a schedule whose success is no longer on record.
pub async fn forgotten_until(conn: &mut Conn, trigger: TriggerId) -> Result<Option<Timestamp>> {
    conn.one(sql!("SELECT forgotten_until FROM tickhost.trigger WHERE id = {trigger}", trigger), Row::take).await
}
