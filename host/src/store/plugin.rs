//! Plugins and their versions, which never change once stored.

use super::db::{Conn, Json, Result, Row, sql};
use crate::domain::{
    id::{PluginId, TeamId, VersionId},
    manifest::Manifest,
    time::Timestamp,
};

#[derive(Debug, Clone)]
pub struct Plugin {
    pub id: PluginId,
    pub team: TeamId,
    pub name: String,
    pub active: Option<VersionId>,
    /// The latest upload, if it cannot be active yet.
    pub waiting: Option<VersionId>,
}

#[derive(Debug)]
pub struct Version {
    /// The component's SHA-256, in hexadecimal.
    pub digest: String,
    pub manifest: Manifest,
    pub uploaded_at: Timestamp,
}

fn read(row: &mut Row) -> Result<Plugin> {
    Ok(Plugin { id: row.take()?, team: row.take()?, name: row.take()?, active: row.take()?, waiting: row.take()? })
}

pub async fn list(conn: &mut Conn, team: TeamId) -> Result<Vec<Plugin>> {
    let list = sql!(
        "SELECT id, team_id, name, active_version, waiting_version FROM tickhost.plugin WHERE team_id = {team} ORDER BY name",
        team
    );
    conn.all(list, read).await
}

pub async fn find(conn: &mut Conn, team: TeamId, name: &str) -> Result<Option<Plugin>> {
    let find = sql!(
        "SELECT id, team_id, name, active_version, waiting_version FROM tickhost.plugin WHERE team_id = {team} AND name = {name}",
        team,
        name
    );
    conn.optional(find, read).await
}

/// Those of every team.
pub async fn all(conn: &mut Conn) -> Result<Vec<Plugin>> {
    conn.all(sql!("SELECT id, team_id, name, active_version, waiting_version FROM tickhost.plugin ORDER BY id"), read)
        .await
}

pub async fn find_or_create(conn: &mut Conn, team: TeamId, name: &str) -> Result<Plugin> {
    let upsert = sql!(
        "INSERT INTO tickhost.plugin (team_id, name) VALUES ({team}, {name})
         ON CONFLICT (team_id, name) DO UPDATE SET name = excluded.name
         RETURNING id, team_id, name, active_version, waiting_version",
        team,
        name,
    );
    conn.one(upsert, read).await
}

pub async fn save(conn: &mut Conn, plugin: &Plugin) -> Result<()> {
    let Plugin { id, active, waiting, .. } = *plugin;
    let save = sql!(
        "UPDATE tickhost.plugin SET active_version = {active}, waiting_version = {waiting} WHERE id = {id}",
        id,
        active,
        waiting
    );
    conn.execute(save).await.map(drop)
}

/// Stores a version, or finds the one that has the same bytes.
pub async fn add_version(conn: &mut Conn, plugin: PluginId, version: &Version, component: &[u8]) -> Result<VersionId> {
    let digest = version.digest.as_str();
    let find = sql!("SELECT id FROM tickhost.version WHERE plugin_id = {plugin} AND digest = {digest}", plugin, digest);
    if let Some(known) = conn.optional(find, Row::take).await? {
        return Ok(known);
    }
    let insert = sql!(
        "INSERT INTO tickhost.version (plugin_id, digest, manifest, uploaded_at, component)
         VALUES ({plugin}, {digest}, {manifest}, {uploaded_at}, {component}) RETURNING id",
        plugin,
        digest,
        component,
        manifest = Json(&version.manifest),
        uploaded_at = version.uploaded_at,
    );
    conn.one(insert, Row::take).await
}

pub async fn version(conn: &mut Conn, id: VersionId) -> Result<Version> {
    let find = sql!("SELECT digest, manifest, uploaded_at FROM tickhost.version WHERE id = {id}", id);
    conn.one(find, |row| Ok(Version { digest: row.take()?, manifest: row.json()?, uploaded_at: row.take()? })).await
}

pub async fn component(conn: &mut Conn, id: VersionId) -> Result<Vec<u8>> {
    conn.one(sql!("SELECT component FROM tickhost.version WHERE id = {id}", id), Row::take).await
}

/// Makes every host read the plugin's settings and grants again before it starts another run.
pub async fn touch(conn: &mut Conn, id: PluginId) -> Result<()> {
    conn.execute(sql!("UPDATE tickhost.plugin SET revision = revision + 1 WHERE id = {id}", id)).await?;
    conn.execute(sql!("UPDATE tickhost.trigger SET revision = revision + 1 WHERE plugin_id = {id}", id)).await?;
    conn.announce().await
}
