//! Goes through triggers' stored tasks a page at a time, however many there are.

use sea_query::{Expr, ExprTrait, Query, SelectStatement};

use crate::{
    db::{Conn, List, Result, Syntax, pages},
    domain::{id::TriggerId, task::State},
};

/// Selections, of no columns yet, that together have each of these triggers' tasks once.
pub(in crate::store) async fn pages(conn: &mut Conn, triggers: &[TriggerId]) -> Result<Vec<SelectStatement>> {
    let mut found = Vec::new();
    let mut groups = vec![triggers];
    while let Some(group) = groups.pop() {
        let tasks = tasks_of(conn.syntax(), group);
        if pages::fit_in_one(conn, &tasks).await? {
            found.push(tasks);
        } else if group.len() > 1 {
            groups.extend(group.chunks(group.len().div_ceil(2)));
        } else {
            for (part, (index, order)) in indexed_parts() {
                let mut tasks_in_part = tasks.clone().and_where(part).take();
                conn.syntax().use_index(&mut tasks_in_part, conn.syntax().own_table("task"), index);
                found.extend(pages::split(conn, tasks_in_part, order).await?);
            }
        }
    }
    Ok(found)
}

/// How many tasks these triggers have stored.
pub async fn stored(conn: &mut Conn, triggers: &[TriggerId]) -> Result<u64> {
    let pages = pages(conn, triggers).await?;
    pages::sum(conn, pages, Expr::cust("1")).await
}

/// How many of these triggers' tasks have not ended.
pub async fn unended(conn: &mut Conn, triggers: &[TriggerId]) -> Result<u64> {
    let pages = pages(conn, triggers).await?;
    pages::sum(conn, pages, Expr::cust("CASE state WHEN 'spent' THEN 0 ELSE 1 END")).await
}

/// A selection, of no columns yet, of these triggers' tasks.
pub(in crate::store) fn tasks_of(syntax: &'static dyn Syntax, triggers: &[TriggerId]) -> SelectStatement {
    let is_theirs = match triggers {
        // Only an equality lets an index give the order of its later columns.
        [only] => Expr::col("trigger_id").eq(only.0),
        several => syntax.one_of(Expr::col("trigger_id"), List::of(several.iter().copied())),
    };
    Query::select().from(syntax.own_table("task")).and_where(is_theirs).take()
}

/// An index, and the order that it has a part of a trigger's tasks in.
type Indexed = (&'static str, &'static [&'static str]);

/// Conditions that divide a trigger's tasks.
fn indexed_parts() -> [(Expr, Indexed); 6] {
    const BY_TIME: Indexed = ("by_due", &["due_at", "id"]);
    const BY_KEY: Indexed = ("by_key", &["key", "id"]);
    let is_in = |state: State| Expr::col("state").eq(<&str>::from(state));
    [
        // Only pending and delayed tasks have a due time.
        (Expr::col("due_at").is_not_null(), BY_TIME),
        (is_in(State::Queued), BY_KEY),
        (is_in(State::Withheld), BY_KEY),
        (is_in(State::Spent), BY_KEY),
        (is_in(State::Dead).and(Expr::col("key").is_not_null()), BY_KEY),
        (is_in(State::Dead).and(Expr::col("key").is_null()), BY_KEY),
    ]
}
