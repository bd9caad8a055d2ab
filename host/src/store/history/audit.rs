//! The audit log.

use sea_query::{Expr, ExprTrait};
use serde_json::Value;

use crate::{
    db::{Conn, Json, Result, Row, sql},
    domain::{id::TeamId, time::Timestamp},
};

#[derive(Debug)]
pub struct Entry {
    pub id: i64,
    pub at: Timestamp,
    /// A token's name, or `(host)`.
    pub actor: String,
    /// Such as `plugin.activate`.
    pub action: String,
    /// Such as `default/hold-expiry`.
    pub subject: String,
    pub detail: Value,
}

/// Chooses entries. A field that is `None` leaves none out.
#[derive(Debug, Default)]
pub struct Selection {
    pub actor: Option<String>,
    pub action: Option<String>,
    /// The id of the last entry on the page before.
    pub before: Option<i64>,
}

/// Appends an entry. Its `id` is ignored, because the database gives it one.
pub async fn add(conn: &mut Conn, team: Option<TeamId>, entry: Entry) -> Result<()> {
    let Entry { at, actor, action, subject, detail, .. } = entry;
    let add = sql!(
        "INSERT INTO tickhost.audit (at, actor, action, team_id, subject, detail)
         VALUES ({at}, {actor}, {action}, {team}, {subject}, {detail})",
        at,
        actor,
        action,
        team,
        subject,
        detail = Json(detail),
    );
    conn.execute(add).await.map(drop)
}

/// A page of one team's entries or of all, the newest first.
pub async fn list(conn: &mut Conn, team: Option<TeamId>, selection: Selection, limit: u32) -> Result<Vec<Entry>> {
    let conditions = [
        team.map(|team| Expr::col("team_id").eq(team.0)),
        selection.actor.map(|actor| Expr::col("actor").eq(actor)),
        selection.action.map(|action| Expr::col("action").eq(action)),
    ];
    let is_on_page = Expr::col("id").lt(selection.before.unwrap_or(i64::MAX));
    let chosen = conditions.into_iter().flatten().fold(is_on_page, Expr::and);
    let list = sql!(
        "SELECT id, at, actor, action, subject, detail FROM tickhost.audit
         WHERE {chosen} ORDER BY id DESC LIMIT {limit}",
        chosen,
        limit,
    );
    let read = |row: &mut Row| {
        Ok(Entry {
            id: row.take()?,
            at: row.take()?,
            actor: row.take()?,
            action: row.take()?,
            subject: row.take()?,
            detail: row.json()?,
        })
    };
    conn.all(list, read).await
}
