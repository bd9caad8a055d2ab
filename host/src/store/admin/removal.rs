//! What a removed trigger or plugin leaves behind. That may be millions of rows, so they go a step at a time.

use crate::{
    db::{Conn, Result, Row, sql},
    domain::id::{PluginId, TriggerId},
    store::retention::STEP,
};

#[derive(Debug, Clone, Copy)]
pub enum Removed {
    Trigger(TriggerId),
    Plugin(PluginId),
}

const OF_TRIGGER: [&str; 3] = [
    "DELETE FROM tickhost.task WHERE id IN (SELECT id FROM tickhost.task WHERE trigger_id = {id} LIMIT {step})",
    "DELETE FROM tickhost.run WHERE id IN (SELECT id FROM tickhost.run WHERE trigger_id = {id} LIMIT {step})",
    "DELETE FROM tickhost.idempotency WHERE (scope, owner_id, key) IN (
         SELECT scope, owner_id, key FROM tickhost.idempotency
         WHERE scope IN ('request', 'event') AND owner_id = {id} LIMIT {step})",
];
const OF_PLUGIN: [&str; 2] = [
    "DELETE FROM tickhost.state WHERE (plugin_id, key) IN (
         SELECT plugin_id, key FROM tickhost.state WHERE plugin_id = {id} LIMIT {step})",
    "DELETE FROM tickhost.idempotency WHERE (scope, owner_id, key) IN (
         SELECT scope, owner_id, key FROM tickhost.idempotency
         WHERE scope = 'plugin' AND owner_id = {id} LIMIT {step})",
];

impl Removed {
    fn parts(self) -> (&'static str, i64, &'static [&'static str]) {
        match self {
            Self::Trigger(id) => ("trigger", id.0, &OF_TRIGGER),
            Self::Plugin(id) => ("plugin", id.0, &OF_PLUGIN),
        }
    }
}

/// Notes a removal, and takes the first step. That is most often the only one.
pub async fn start(tx: &mut Conn, removed: Removed) -> Result<()> {
    let (kind, id, _) = removed.parts();
    tx.execute(sql!("INSERT INTO tickhost.removed VALUES ({kind}, {id})", kind, id)).await?;
    step(tx, removed).await.map(drop)
}

/// The removed triggers and plugins that still have rows.
pub async fn unfinished(conn: &mut Conn) -> Result<Vec<Removed>> {
    let read = |row: &mut Row| {
        let is_trigger: bool = row.take()?;
        Ok(if is_trigger { Removed::Trigger(row.take()?) } else { Removed::Plugin(row.take()?) })
    };
    conn.all(sql!("SELECT kind = 'trigger', id FROM tickhost.removed"), read).await
}

/// Deletes some of the rows that are left, and tells how many. It does nothing while another host is deleting them.
pub async fn step(tx: &mut Conn, removed: Removed) -> Result<usize> {
    let (kind, id, deletes) = removed.parts();
    let lock =
        sql!("SELECT id FROM tickhost.removed WHERE kind = {kind} AND id = {id} {for_delete_unless_locked}", kind, id);
    if tx.optional(lock, Row::take::<i64>).await?.is_none() {
        return Ok(0);
    }
    let mut deleted = 0;
    for delete in deletes {
        deleted += tx.execute(sql!(delete, id, step = STEP)).await? as usize;
    }
    if deleted < STEP {
        tx.execute(sql!("DELETE FROM tickhost.removed WHERE kind = {kind} AND id = {id}", kind, id)).await?;
    }
    Ok(deleted)
}
