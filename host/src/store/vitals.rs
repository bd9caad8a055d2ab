//! What is stored about how triggers are doing, in two statements for any number of them.

use std::collections::HashMap;

use sea_query::Expr;

use super::{
    db::{Conn, List, Result, Row, sql},
    run,
};
use crate::domain::{
    clock,
    health::{Progress, Tally, Vitals},
    id::TriggerId,
    record::Outcome,
    schedule::BACKFILL,
    time::Timestamp,
};

pub async fn of(conn: &mut Conn, triggers: &[TriggerId], now: Timestamp) -> Result<HashMap<TriggerId, Vitals>> {
    let dialect = conn.dialect();
    let listed = |column: &'static str| dialect.one_of(Expr::col(column), List::of(triggers.iter().copied()));
    let last = |value: &'static str, outcome| {
        run::newest_first(dialect, Expr::cust("t.id"), Some(outcome)).expr(Expr::cust(value)).limit(1).take()
    };
    // A backfill's success says nothing of the occurrences since the one that it was for.
    let last_own_success = |value| {
        let is_own = Expr::cust(format!(r#"(t.backfilled = 0 OR keys <> '["{BACKFILL}"]')"#));
        last(value, Outcome::Succeeded).and_where(is_own).take()
    };
    let rows = sql!(
        "SELECT id, cursor, edited_at, forgotten_until, {own_success}, {last_occurrence}, {last_success}, {last_death},
                {last_failure}, {own_success_id}, (SELECT count(*) FROM tickhost.lease WHERE trigger_id = t.id), backfilled,
                (SELECT count(*) FROM tickhost.task WHERE trigger_id = t.id AND state = 'pending' AND key = {backfill})
         FROM tickhost.trigger t WHERE {listed}",
        own_success = last_own_success("ended_at"),
        last_occurrence = last("scheduled_at", Outcome::Succeeded),
        last_success = last("ended_at", Outcome::Succeeded),
        last_death = last("id", Outcome::Dead),
        last_failure = last("id", Outcome::Failed),
        own_success_id = last_own_success("id"),
        backfill = BACKFILL,
        listed = listed("id"),
    );
    let read = |row: &mut Row| {
        let (id, cursor) = (row.take()?, row.take()?);
        let excuses: [Option<Timestamp>; 4] = [row.take()?, row.take()?, row.take()?, row.take()?];
        let (last_success, last_death) = (row.take()?, row.take()?);
        let [failure, success]: [Option<i64>; 2] = [row.take()?, row.take()?];
        let vitals = Vitals {
            cursor,
            excused_until: excuses
                .into_iter()
                .flatten()
                .filter(|&at| !clock::is_ahead(at, now))
                .max()
                .unwrap_or_default(),
            last_success,
            last_death,
            failed_run: failure.filter(|_| failure > success),
            running: row.take()?,
            backfill: Progress { total: row.take()?, left: row.take()? },
            ..Vitals::default()
        };
        Ok((id, vitals))
    };
    let mut vitals = HashMap::from_iter(conn.all(rows, read).await?);

    // Tasks that are not due yet may be millions, so they are only counted, in an index.
    let tallies = sql!(
        "SELECT trigger_id, state, max(count), max(charged), min(scheduled_at), min(due_at), max(error),
                coalesce(max(error) <> min(other_error), false)
         FROM (
             SELECT trigger_id, state, 0 AS count, count(nullif(attempts, 0)) AS charged, min(scheduled_at) AS scheduled_at,
                    min(due_at) AS due_at, max(CASE WHEN attempts > 0 THEN error END) AS error,
                    min(CASE WHEN attempts > 0 THEN error END) AS other_error
             FROM tickhost.task WHERE {listed} AND error IS NOT NULL GROUP BY 1, 2
             UNION ALL SELECT trigger_id, state, 0, 0, scheduled_at, due_at, NULL, NULL
             FROM tickhost.task WHERE {listed} AND due_at <= {now}
             UNION ALL SELECT trigger_id, state, 0, 0, min(scheduled_at), min(scheduled_at), NULL, NULL
             FROM tickhost.task WHERE {listed} AND state IN ('queued', 'withheld') GROUP BY 1, 2
             UNION ALL SELECT trigger_id, state, count(*), 0, NULL, NULL, NULL, NULL
             FROM tickhost.task WHERE {listed} GROUP BY 1, 2) AS parts
         GROUP BY 1, 2",
        now,
        listed = listed("trigger_id"),
    );
    let add = |row: &mut Row| {
        vitals.entry(row.take()?).or_default().tallies.push(Tally {
            state: row.take()?,
            count: row.take()?,
            charged: row.take()?,
            first_scheduled: row.take()?,
            first_due: row.take()?,
            error: row.take()?,
            has_other_errors: row.take()?,
        });
        Ok(())
    };
    conn.all(tallies, add).await?;
    Ok(vitals)
}
