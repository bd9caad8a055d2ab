//! The values of plugins' settings.

use crate::{
    db::{Conn, Result, Row, sql},
    domain::id::PluginId,
};

pub struct Stored {
    pub plugin: PluginId,
    pub name: String,
    pub value: String,
    pub sealed: bool,
}

fn read(row: &mut Row) -> Result<Stored> {
    Ok(Stored { plugin: row.take()?, name: row.take()?, value: row.take()?, sealed: row.take()? })
}

pub async fn of_plugin(conn: &mut Conn, plugin: PluginId) -> Result<Vec<Stored>> {
    let select = sql!("SELECT plugin_id, name, value, sealed FROM tickhost.setting WHERE plugin_id = {plugin}", plugin);
    conn.all(select, read).await
}

pub async fn find(conn: &mut Conn, plugin: PluginId, name: &str) -> Result<Option<Stored>> {
    let find = sql!(
        "SELECT plugin_id, name, value, sealed FROM tickhost.setting WHERE plugin_id = {plugin} AND name = {name}",
        plugin,
        name
    );
    conn.optional(find, read).await
}

/// Locks and reads every plugin's secrets.
pub async fn lock_sealed(conn: &mut Conn) -> Result<Vec<Stored>> {
    let lock =
        sql!("SELECT plugin_id, name, value, sealed FROM tickhost.setting WHERE sealed ORDER BY 1, 2 {for_update}");
    conn.all(lock, read).await
}

pub async fn set(conn: &mut Conn, Stored { plugin, name, value, sealed }: Stored) -> Result<()> {
    let set = sql!(
        "INSERT INTO tickhost.setting VALUES ({plugin}, {name}, {value}, {sealed}) {or_replace}",
        or_replace = conn.syntax().or_replace("plugin_id, name", &["value", "sealed"]),
        plugin,
        name,
        value,
        sealed,
    );
    conn.execute(set).await.map(drop)
}

pub async fn remove(conn: &mut Conn, plugin: PluginId, name: &str) -> Result<()> {
    let remove = sql!("DELETE FROM tickhost.setting WHERE plugin_id = {plugin} AND name = {name}", plugin, name);
    conn.execute(remove).await.map(drop)
}
