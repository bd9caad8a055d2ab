//! Teams and their grants.

use super::db::{Conn, Json, Result, Row, sql};
use crate::domain::{grant::Grants, id::TeamId};

pub async fn find(conn: &mut Conn, name: &str) -> Result<Option<TeamId>> {
    conn.optional(sql!("SELECT id FROM tickhost.team WHERE name = {name}", name), Row::take).await
}

pub async fn grants(conn: &mut Conn, id: TeamId) -> Result<Grants> {
    conn.one(sql!("SELECT grants FROM tickhost.team WHERE id = {id}", id), Row::json).await
}

/// Reads the grants, and makes the team's other uploads wait until the transaction ends.
pub async fn lock(conn: &mut Conn, id: TeamId) -> Result<Grants> {
    conn.one(sql!("SELECT grants FROM tickhost.team WHERE id = {id} {lock}", id), Row::json).await
}

pub async fn set_grants(conn: &mut Conn, id: TeamId, grants: &Grants) -> Result<()> {
    conn.execute(sql!("UPDATE tickhost.team SET grants = {grants} WHERE id = {id}", id, grants = Json(grants)))
        .await
        .map(drop)
}

/// Every team's id and name, by name.
pub async fn list(conn: &mut Conn) -> Result<Vec<(TeamId, String)>> {
    conn.all(sql!("SELECT id, name FROM tickhost.team ORDER BY name"), |row| Ok((row.take()?, row.take()?))).await
}

/// `None` if the name is taken.
pub async fn create(conn: &mut Conn, name: &str) -> Result<Option<TeamId>> {
    conn.optional(
        sql!("INSERT INTO tickhost.team (name) VALUES ({name}) ON CONFLICT DO NOTHING RETURNING id", name),
        Row::take,
    )
    .await
}

/// Deletes a team that has no plugins, and its tokens.
pub async fn remove(conn: &mut Conn, id: TeamId) -> Result<()> {
    conn.execute(sql!("DELETE FROM tickhost.token WHERE team_id = {id}", id)).await?;
    conn.execute(sql!("DELETE FROM tickhost.team WHERE id = {id}", id)).await.map(drop)
}

pub async fn stored_tasks(conn: &mut Conn, id: TeamId) -> Result<u64> {
    let count = sql!(
        "SELECT count(*) FROM tickhost.task WHERE trigger_id IN (
             SELECT t.id FROM tickhost.trigger t JOIN tickhost.plugin p ON p.id = t.plugin_id WHERE p.team_id = {id})",
        id
    );
    conn.one(count, Row::take).await
}

/// The bytes of its plugins' state and idempotency keys, with `overhead` for each entry.
pub async fn stored_state(conn: &mut Conn, id: TeamId, overhead: usize) -> Result<u64> {
    let sum = sql!(
        "WITH own AS (SELECT id FROM tickhost.plugin WHERE team_id = {id})
         SELECT CAST(coalesce(sum(bytes + {overhead}), 0) AS bigint) FROM (
             SELECT octet_length(key) + octet_length(value) AS bytes FROM tickhost.state WHERE plugin_id IN (SELECT id FROM own)
             UNION ALL
             SELECT octet_length(key) FROM tickhost.idempotency WHERE scope = 'plugin' AND owner_id IN (SELECT id FROM own)) AS entries",
        id,
        overhead,
    );
    conn.one(sum, Row::take).await
}
