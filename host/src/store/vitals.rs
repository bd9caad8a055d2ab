//! What is stored about how triggers are doing, in two statements for any number of them.

use std::collections::HashMap;

use sea_query::Expr;

use super::{
    db::{Conn, List, Result, Row, sql},
    run,
};
use crate::domain::{
    health::{Progress, Tally, Vitals},
    id::TriggerId,
    record::Outcome,
    schedule::BACKFILL,
    time::Timestamp,
};

pub async fn of(conn: &mut Conn, triggers: &[TriggerId]) -> Result<HashMap<TriggerId, Vitals>> {
    let dialect = conn.dialect();
    let listed = |column: &'static str| dialect.one_of(Expr::col(column), List::of(triggers.iter().copied()));
    let last = |value: &'static str, outcome| {
        let mut newest = run::newest_first(dialect, Expr::cust("t.id"), outcome);
        newest.expr(Expr::cust(value)).limit(1).take()
    };
    let rows = sql!(
        "SELECT id, cursor, edited_at, forgotten_until, {last_success}, {last_death}, {failed_run},
                (SELECT count(*) FROM tickhost.lease WHERE trigger_id = t.id), backfilled,
                (SELECT count(*) FROM tickhost.task WHERE trigger_id = t.id AND state = 'pending' AND key = {backfill} AND t.backfilled > 0)
         FROM tickhost.trigger t WHERE {listed}",
        last_success = last("ended_at", Some(Outcome::Succeeded)),
        last_death = last("id", Some(Outcome::Dead)),
        failed_run = last("CASE WHEN outcome = 'failed' THEN id END", None),
        backfill = BACKFILL,
        listed = listed("id"),
    );
    let read = |row: &mut Row| {
        let id = row.take()?;
        let vitals = Vitals {
            cursor: row.take()?,
            excused_until: row.take::<Timestamp>()?.max(row.take::<Option<Timestamp>>()?.unwrap_or_default()),
            last_success: row.take()?,
            last_death: row.take()?,
            failed_run: row.take()?,
            running: row.take()?,
            backfill: Progress { total: row.take()?, left: row.take()? },
            ..Vitals::default()
        };
        Ok((id, vitals))
    };
    let mut vitals = HashMap::from_iter(conn.all(rows, read).await?);

    let tallies = sql!(
        "SELECT trigger_id, state, count(*), count(nullif(attempts, 0)), min(scheduled_at), min(coalesce(due_at, scheduled_at)),
                max(CASE WHEN attempts > 0 THEN error END)
         FROM tickhost.task WHERE {listed} GROUP BY trigger_id, state",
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
        });
        Ok(())
    };
    conn.all(tallies, add).await?;
    Ok(vitals)
}
