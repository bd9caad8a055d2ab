//! What a removed trigger or plugin leaves behind. That may be millions of rows, so they go a step at a time.

use itertools::Itertools;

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

/// A table that has rows to delete, the columns of its key, another column, and the condition on the rows.
type Leftovers = (&'static str, &'static [&'static str], &'static str, &'static str);

const IDEMPOTENCY_KEY: &[&str] = &["scope", "owner_id", "key"];
const OF_TRIGGER: [Leftovers; 3] = [
    ("tickhost.task", &["id"], "trigger_id", "trigger_id = {id}"),
    ("tickhost.run", &["id"], "trigger_id", "trigger_id = {id}"),
    ("tickhost.idempotency", IDEMPOTENCY_KEY, "digest", "scope IN ('request', 'event') AND owner_id = {id}"),
];
const OF_PLUGIN: [Leftovers; 2] = [
    ("tickhost.state", &["plugin_id", "key"], "value", "plugin_id = {id}"),
    ("tickhost.idempotency", IDEMPOTENCY_KEY, "digest", "scope = 'plugin' AND owner_id = {id}"),
];

impl Removed {
    fn parts(self) -> (&'static str, i64, &'static [Leftovers]) {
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
    for &(table, key, other, condition) in deletes {
        let columns = key.iter().map(|column| sql!(column)).collect_vec();
        let chosen = sql!(
            "SELECT {columns} FROM {table} WHERE {condition} LIMIT {step}",
            columns = columns.clone(),
            table = sql!(table),
            condition = sql!(condition, id),
            step = STEP,
        );
        let chosen = tx.subquery(chosen, key.len()).await?;
        let delete = tx.syntax().delete_by_key(sql!(table), other, sql!("({columns}) IN {chosen}", columns, chosen));
        deleted += tx.execute(delete).await? as usize;
    }
    if deleted < STEP {
        tx.execute(sql!("DELETE FROM tickhost.removed WHERE kind = {kind} AND id = {id}", kind, id)).await?;
    }
    Ok(deleted)
}
