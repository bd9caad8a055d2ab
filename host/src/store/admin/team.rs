//! Teams and their grants.

use sea_query::{Expr, ExprTrait, Query};

use crate::{
    db::{Conn, Json, Result, Row, pages, sql},
    domain::{access::grant::Grants, id::TeamId},
    store::backlog,
};

pub async fn find(conn: &mut Conn, name: &str) -> Result<Option<TeamId>> {
    conn.optional(sql!("SELECT id FROM tickhost.team WHERE name = {name}", name), Row::take).await
}

pub async fn grants(conn: &mut Conn, id: TeamId) -> Result<Grants> {
    conn.one(sql!("SELECT grants FROM tickhost.team WHERE id = {id}", id), Row::json).await
}

/// Reads the grants, and makes the team's other uploads wait until the transaction ends.
pub async fn lock(conn: &mut Conn, id: TeamId) -> Result<Grants> {
    conn.one(sql!("SELECT grants FROM tickhost.team WHERE id = {id} {for_update}", id), Row::json).await
}

pub async fn set_grants(conn: &mut Conn, id: TeamId, grants: &Grants) -> Result<()> {
    let update = sql!("UPDATE tickhost.team SET grants = {grants} WHERE id = {id}", id, grants = Json(grants));
    conn.execute(update).await.map(drop)
}

/// Every team's id and name, by name.
pub async fn list(conn: &mut Conn) -> Result<Vec<(TeamId, String)>> {
    conn.all(sql!("SELECT id, name FROM tickhost.team ORDER BY name"), |row| Ok((row.take()?, row.take()?))).await
}

/// Creates a team. Returns `None` if the name is taken.
pub async fn create(conn: &mut Conn, name: &str) -> Result<Option<TeamId>> {
    let is_new = conn.insert_if_free(sql!("INSERT INTO tickhost.team (name) VALUES ({name})", name)).await?;
    if is_new { find(conn, name).await } else { Ok(None) }
}

/// Deletes a team that has no plugins, and its tokens.
pub async fn remove(conn: &mut Conn, id: TeamId) -> Result<()> {
    conn.execute(sql!("DELETE FROM tickhost.token WHERE team_id = {id}", id)).await?;
    conn.execute(sql!("DELETE FROM tickhost.team WHERE id = {id}", id)).await.map(drop)
}

pub async fn stored_tasks(conn: &mut Conn, id: TeamId) -> Result<u64> {
    let triggers = sql!(
        "SELECT t.id FROM tickhost.trigger t JOIN tickhost.plugin p ON p.id = t.plugin_id WHERE p.team_id = {id}",
        id
    );
    let triggers = conn.all(triggers, Row::take).await?;
    backlog::stored(conn, &triggers).await
}

/// The bytes of a team's state and idempotency keys, with `overhead` for each entry.
pub async fn stored_state(conn: &mut Conn, id: TeamId, overhead: usize) -> Result<u64> {
    let plugins = sql!("SELECT id FROM tickhost.plugin WHERE team_id = {id}", id);
    let plugins: Vec<i64> = conn.all(plugins, Row::take).await?;
    let mut total = 0;
    for plugin in plugins {
        let owns_key = Expr::col("scope").eq("plugin").and(Expr::col("owner_id").eq(plugin));
        for (table, is_own, bytes) in [
            ("state", Expr::col("plugin_id").eq(plugin), "octet_length(key) + octet_length(value)"),
            ("idempotency", owns_key, "octet_length(key)"),
        ] {
            let entries = Query::select().from(conn.syntax().own_table(table)).and_where(is_own).take();
            let pages = pages::split(conn, entries, &["key"]).await?;
            total += pages::sum(conn, pages, Expr::cust(bytes).add(overhead as i64)).await?;
        }
    }
    Ok(total)
}
