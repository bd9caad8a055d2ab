//! What is stored about how triggers are doing, in a few statements for any number of them.

use std::collections::HashMap;

use sea_query::{Expr, ExprTrait, SelectStatement};

use crate::{
    db::{Conn, List, Result, Row, sql},
    domain::{
        id::TriggerId,
        schedule::BACKFILL,
        task::record::Outcome,
        time::{Timestamp, clock},
        trigger::health::{Progress, Tally, TriggerStats},
    },
    store::{backlog, run},
};

pub async fn of(conn: &mut Conn, triggers: &[TriggerId], now: Timestamp) -> Result<HashMap<TriggerId, TriggerStats>> {
    let syntax = conn.syntax();
    let last = |value: &'static str, outcome| {
        run::newest_first(syntax, Expr::cust("t.id"), Some(outcome)).expr(Expr::cust(value)).limit(1).take()
    };
    // A backfill's success says nothing of the occurrences since the one that it was for.
    let last_own_success = |value| {
        let is_own = Expr::cust(format!(r#"(t.backfilled = 0 OR keys <> '["{BACKFILL}"]')"#));
        last(value, Outcome::Succeeded).and_where(is_own).take()
    };
    let rows = sql!(
        "SELECT id, cursor, edited_at, forgotten_until, {own_success}, {last_occurrence},
                {last_success}, {last_death}, {last_failure}, {own_success_id},
                (SELECT count(*) FROM tickhost.lease WHERE trigger_id = t.id),
                backfilled,
                (SELECT count(*) FROM tickhost.task {index by_key}
                 WHERE trigger_id = t.id AND state = 'pending' AND key = {backfill})
         FROM tickhost.trigger t WHERE {listed}",
        own_success = last_own_success("ended_at"),
        last_occurrence = last("scheduled_at", Outcome::Succeeded),
        last_success = last("ended_at", Outcome::Succeeded),
        last_death = last("id", Outcome::Dead),
        last_failure = last("id", Outcome::Failed),
        own_success_id = last_own_success("id"),
        backfill = BACKFILL,
        listed = syntax.one_of(Expr::col("id"), List::of(triggers.iter().copied())),
    );
    let read = |row: &mut Row| {
        let id = row.take()?;
        let cursor = row.take()?;
        let excused_times: [Option<Timestamp>; 4] = [row.take()?, row.take()?, row.take()?, row.take()?];
        let excused_until = excused_times.into_iter().flatten().filter(|&at| !clock::is_ahead(at, now)).max();
        let last_success = row.take()?;
        let last_death = row.take()?;
        let failure: Option<i64> = row.take()?;
        let success: Option<i64> = row.take()?;
        let stats = TriggerStats {
            cursor,
            excused_until: excused_until.unwrap_or_default(),
            last_success,
            last_death,
            failed_run: failure.filter(|_| failure > success),
            running: row.take()?,
            backfill: Progress { total: row.take()?, left: row.take()? },
            ..TriggerStats::default()
        };
        Ok((id, stats))
    };
    let mut stats = HashMap::<_, TriggerStats>::from_iter(conn.all(rows, read).await?);

    for page in backlog::pages(conn, triggers).await? {
        for (trigger, tally) in tallies(conn, page, now).await? {
            stats.entry(trigger).or_default().add(tally);
        }
    }
    Ok(stats)
}

/// Sums up a page of tasks by trigger and state.
async fn tallies(conn: &mut Conn, mut page: SelectStatement, now: Timestamp) -> Result<Vec<(TriggerId, Tally)>> {
    page.expr(Expr::cust("trigger_id, state, attempts, scheduled_at, due_at, error"));
    let is_due = Expr::col("due_at").lte(now.timestamp_micros());
    let tallies = sql!(
        "SELECT trigger_id, state, count(*), count({attempt_error}),
                min(CASE WHEN {has_been_due} THEN scheduled_at END),
                min(CASE WHEN {has_been_due} THEN coalesce(due_at, scheduled_at) END),
                max({attempt_error}), coalesce(max({attempt_error}) <> min({attempt_error}), false)
         FROM {page} AS page GROUP BY 1, 2",
        page,
        attempt_error = Expr::cust("CASE WHEN attempts > 0 THEN error END"),
        has_been_due = Expr::cust("error IS NOT NULL OR due_at IS NULL").or(is_due),
    );
    let read = |row: &mut Row| {
        let trigger = row.take()?;
        let tally = Tally {
            state: row.take()?,
            count: row.take()?,
            attempted: row.take()?,
            first_scheduled: row.take()?,
            first_due: row.take()?,
            error: row.take()?,
            has_other_errors: row.take()?,
        };
        Ok((trigger, tally))
    };
    conn.all(tallies, read).await
}
