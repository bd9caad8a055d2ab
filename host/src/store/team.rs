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
