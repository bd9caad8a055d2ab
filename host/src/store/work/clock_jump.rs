//! The tasks whose due times were worked out while the database's clock was ahead.

use sea_query::{Expr, ExprTrait, Query, SelectStatement};

use crate::{
    db::{Conn, Result, Row, pages, sql},
    domain::time::{Timestamp, clock},
};

/// Finds the pages of timed tasks in which some task was planned while the clock was ahead.
pub async fn find(conn: &mut Conn, now: Timestamp) -> Result<Vec<SelectStatement>> {
    let table = conn.syntax().own_table("task");
    let mut timed = Query::select().from(table.clone()).and_where(Expr::col("due_at").is_not_null()).take();
    conn.syntax().use_index(&mut timed, table, "by_due");
    let mut affected = Vec::new();
    for mut page in pages::split(conn, timed, &["trigger_id", "due_at", "id"]).await? {
        page.expr(Expr::cust("id, planned_at, is_timer, error"));
        let any = sql!(
            "SELECT EXISTS (SELECT 1 FROM {page} AS page WHERE {was_planned_ahead})",
            page = page.clone(),
            was_planned_ahead = was_planned_ahead(now),
        );
        if conn.one(any, Row::take).await? {
            affected.push(page);
        }
    }
    Ok(affected)
}

/// Plans a page's tasks again from `now`, each with the delay that it had, and no timer before its own time. Tells
/// how many there were.
pub async fn replan(tx: &mut Conn, page: SelectStatement, now: Timestamp) -> Result<u64> {
    let chosen = sql!(
        "SELECT id FROM {page} AS page WHERE {was_planned_ahead}",
        page,
        was_planned_ahead = was_planned_ahead(now),
    );
    let chosen = tx.subquery(chosen, 1).await?;
    let replanned = sql!("{now} + CASE WHEN due_at > planned_at THEN due_at - planned_at ELSE 0 END", now);
    let replan = sql!(
        "UPDATE tickhost.task
         SET due_at = CASE WHEN is_timer AND scheduled_at > {replanned} THEN scheduled_at ELSE {replanned} END,
             planned_at = {now}
         WHERE id IN {chosen} AND due_at IS NOT NULL AND {was_planned_ahead}",
        replanned,
        chosen,
        now,
        was_planned_ahead = was_planned_ahead(now),
    );
    tx.execute(replan).await
}

fn was_planned_ahead(now: Timestamp) -> Expr {
    let is_ahead = Expr::col("planned_at").gt((now + clock::TOLERANCE).timestamp_micros());
    // A timer that has been moved keeps the `planned_at` of its last retry, but not the error.
    is_ahead.and(Expr::cust("is_timer IS NOT TRUE OR error IS NOT NULL"))
}
