//! Idempotency keys.

use std::collections::{BTreeSet, HashSet};

use super::db::{Conn, List, Result, Row, sql};
use crate::domain::{id::PluginId, time::Timestamp};

/// Tells which keys are new or had expired. A claim of a key that another transaction is claiming
/// waits for that one's outcome.
pub async fn claim(
    conn: &mut Conn,
    plugin: PluginId,
    keys: &[String],
    expires_at: Option<Timestamp>,
    now: Timestamp,
) -> Result<Vec<bool>> {
    // Sorted, so that two runs cannot each hold a key that the other waits for.
    let distinct: BTreeSet<&str> = keys.iter().map(String::as_str).collect();
    let claim = sql!(
        "INSERT INTO tickhost.idempotency AS known (plugin_id, key, expires_at)
         SELECT {plugin}, key, {expires_at} FROM {rows} AS new WHERE true
         ON CONFLICT (plugin_id, key) DO UPDATE SET expires_at = excluded.expires_at WHERE known.expires_at <= {now}
         RETURNING key",
        plugin,
        expires_at,
        now,
        rows = conn.dialect().rows([("key", List::of(distinct))]),
    );
    let mut new: HashSet<String> = conn.all(claim, Row::take).await?.into_iter().collect();
    Ok(keys.iter().map(|key| new.remove(key)).collect())
}
