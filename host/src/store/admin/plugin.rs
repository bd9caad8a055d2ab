//! Plugins and their versions, which never change once stored.

use sea_query::{Expr, ExprTrait};

use crate::{
    db::{Conn, Json, Result, Row, sql},
    domain::{
        access::token::Role,
        id::{PluginId, TeamId, VersionId},
        plugin::manifest::Manifest,
        time::Timestamp,
    },
    store::{removal, removal::Removed},
};

/// A component is stored in parts of this size, because a server may limit the size of a statement and of a row.
const PART_BYTES: usize = 4 << 20;

#[derive(Debug, Clone)]
pub struct Plugin {
    pub id: PluginId,
    pub team_id: TeamId,
    pub team: String,
    pub name: String,
    pub active: Option<VersionId>,
    /// The version that was last asked for, if it cannot be active yet.
    pub waiting: Option<VersionId>,
    /// The version that was active before this one.
    pub earlier: Option<VersionId>,
    pub disabled_by: Option<Role>,
}

impl std::fmt::Display for Plugin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.team, self.name)
    }
}

#[derive(Debug)]
pub struct Version {
    /// The component's SHA-256, in hexadecimal.
    pub digest: String,
    pub manifest: Manifest,
    pub uploaded_at: Timestamp,
}

async fn select(conn: &mut Conn, condition: Expr) -> Result<Vec<Plugin>> {
    let select = sql!(
        "SELECT p.id, team.id, team.name, p.name, active_version, waiting_version, earlier_version, disabled_by
         FROM tickhost.plugin p
         JOIN tickhost.team team ON team.id = p.team_id
         WHERE {condition}
         ORDER BY team.name, p.name",
        condition
    );
    let read = |row: &mut Row| {
        Ok(Plugin {
            id: row.take()?,
            team_id: row.take()?,
            team: row.take()?,
            name: row.take()?,
            active: row.take()?,
            waiting: row.take()?,
            earlier: row.take()?,
            disabled_by: row.take()?,
        })
    };
    conn.all(select, read).await
}

pub async fn list(conn: &mut Conn, team: TeamId) -> Result<Vec<Plugin>> {
    select(conn, Expr::col("team_id").eq(team.0)).await
}

pub async fn find(conn: &mut Conn, team: TeamId, name: &str) -> Result<Option<Plugin>> {
    let is_named = Expr::col("team_id").eq(team.0).and(Expr::col(("p", "name")).eq(name));
    Ok(select(conn, is_named).await?.pop())
}

/// Lists the plugins of every team.
pub async fn all(conn: &mut Conn) -> Result<Vec<Plugin>> {
    select(conn, Expr::Constant(true.into())).await
}

/// Creates a plugin, unless the team has one of that name.
pub async fn create(conn: &mut Conn, team: TeamId, name: &str) -> Result<()> {
    let create = sql!("INSERT INTO tickhost.plugin (team_id, name) VALUES ({team}, {name})", team, name);
    conn.insert_unless_taken(create).await.map(drop)
}

pub async fn save(conn: &mut Conn, plugin: &Plugin) -> Result<()> {
    let Plugin { id, active, waiting, earlier, disabled_by, .. } = *plugin;
    let save = sql!(
        "UPDATE tickhost.plugin
         SET active_version = {active}, waiting_version = {waiting}, earlier_version = {earlier},
             disabled_by = {disabled_by}
         WHERE id = {id}",
        id,
        active,
        waiting,
        earlier,
        disabled_by,
    );
    conn.execute(save).await.map(drop)
}

/// Deletes a plugin that has no triggers, with its versions, settings and state.
pub async fn remove(conn: &mut Conn, id: PluginId) -> Result<()> {
    for statement in [
        "DELETE FROM tickhost.setting WHERE plugin_id = {id}",
        "DELETE FROM tickhost.component_part
         WHERE version_id IN (SELECT id FROM tickhost.version WHERE plugin_id = {id})",
        "DELETE FROM tickhost.version WHERE plugin_id = {id}",
        "DELETE FROM tickhost.plugin WHERE id = {id}",
    ] {
        conn.execute(sql!(statement, id)).await?;
    }
    removal::start(conn, Removed::Plugin(id)).await
}

/// The ids of a plugin's versions, the newest first.
pub async fn versions(conn: &mut Conn, plugin: PluginId) -> Result<Vec<VersionId>> {
    let select = sql!("SELECT id FROM tickhost.version WHERE plugin_id = {plugin} ORDER BY id DESC", plugin);
    conn.all(select, Row::take).await
}

/// Stores a version, or finds the one that has the same bytes.
pub async fn add_version(conn: &mut Conn, plugin: PluginId, version: &Version, component: &[u8]) -> Result<VersionId> {
    let digest = version.digest.as_str();
    let find = sql!("SELECT id FROM tickhost.version WHERE plugin_id = {plugin} AND digest = {digest}", plugin, digest);
    if let Some(known) = conn.optional(find, Row::take).await? {
        return Ok(known);
    }
    let mut parts = component.chunks(PART_BYTES);
    let insert = sql!(
        "INSERT INTO tickhost.version (plugin_id, digest, manifest, uploaded_at, component)
         VALUES ({plugin}, {digest}, {manifest}, {uploaded_at}, {component})",
        plugin,
        digest,
        component = parts.next().unwrap_or_default(),
        manifest = Json(&version.manifest),
        uploaded_at = version.uploaded_at,
    );
    let id = conn.insert_returning_id(insert, "id").await?;
    for (place, bytes) in parts.enumerate() {
        conn.execute(sql!("INSERT INTO tickhost.component_part VALUES ({id}, {place}, {bytes})", id, place, bytes))
            .await?;
    }
    Ok(id)
}

pub async fn version(conn: &mut Conn, id: VersionId) -> Result<Version> {
    let find = sql!("SELECT digest, manifest, uploaded_at FROM tickhost.version WHERE id = {id}", id);
    conn.one(find, |row| Ok(Version { digest: row.take()?, manifest: row.json()?, uploaded_at: row.take()? })).await
}

pub async fn component(conn: &mut Conn, id: VersionId) -> Result<Vec<u8>> {
    let later = sql!("SELECT bytes FROM tickhost.component_part WHERE version_id = {id} ORDER BY place", id);
    let later = conn.all(later, Row::take::<Vec<u8>>).await?;
    // This comes last, so that a version that is deleted meanwhile is an error.
    let first = conn.one(sql!("SELECT component FROM tickhost.version WHERE id = {id}", id), Row::take).await?;
    Ok(itertools::concat(std::iter::once(first).chain(later)))
}

/// Makes every host read the plugin's settings and grants again before it starts another run.
pub async fn touch(conn: &mut Conn, id: PluginId) -> Result<()> {
    conn.execute(sql!("UPDATE tickhost.plugin SET revision = revision + 1 WHERE id = {id}", id)).await?;
    conn.execute(sql!("UPDATE tickhost.trigger SET revision = revision + 1 WHERE plugin_id = {id}", id)).await.map(drop)
}
