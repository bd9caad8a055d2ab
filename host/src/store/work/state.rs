//! Plugins' own key-value state.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use sea_query::Expr;

use crate::{
    db::{Conn, Error, List, Lock, Result, sql},
    domain::{data::operation::Swap, id::PluginId},
};

async fn entries(conn: &mut Conn, plugin: PluginId, keys: List, lock: bool) -> Result<HashMap<String, String>> {
    let select = sql!(
        "SELECT key, value FROM tickhost.state WHERE plugin_id = {plugin} AND {listed} ORDER BY key {locking}",
        plugin,
        listed = conn.syntax().one_of(Expr::col("key"), keys),
        locking = Expr::cust(if lock { conn.syntax().lock_clause(Lock::ForUpdate) } else { "" }),
    );
    Ok(conn.all(select, |row| Ok((row.take()?, row.take()?))).await?.into_iter().collect())
}

pub async fn get(conn: &mut Conn, plugin: PluginId, keys: &[String]) -> Result<Vec<Option<String>>> {
    let entries = entries(conn, plugin, List::of(keys.iter().map(String::as_str)), false).await?;
    Ok(keys.iter().map(|key| entries.get(key).cloned()).collect())
}

/// Plays the swaps through on the locked entries, and writes how each key ends.
pub async fn swap(conn: &mut Conn, plugin: PluginId, swaps: Vec<Swap>) -> Result<Vec<bool>> {
    let stored = entries(conn, plugin, List::of(swaps.iter().map(|swap| swap.key.as_str())), true).await?;
    let mut changed = BTreeMap::<String, Option<String>>::new();
    let mut made = Vec::with_capacity(swaps.len());
    for Swap { key, expected, new } in swaps {
        let current = changed.get(&key).map_or(stored.get(&key), Option::as_ref);
        let matches = current == expected.as_ref();
        if matches {
            changed.insert(key, new);
        }
        made.push(matches);
    }

    let syntax = conn.syntax();
    let kept = changed.iter().filter_map(|(key, value)| Some((key.as_str(), value.as_deref()?))).collect_vec();
    let kept_keys = List::of(kept.iter().map(|(key, _)| *key));
    let kept_values = List::of(kept.iter().map(|(_, value)| *value));
    let changed_stored_keys = List::of(changed.keys().filter(|key| stored.contains_key(*key)).map(String::as_str));
    let delete = sql!(
        "DELETE FROM tickhost.state WHERE plugin_id = {plugin} AND {listed} AND {gone}",
        plugin,
        listed = syntax.one_of(Expr::col("key"), changed_stored_keys),
        gone = syntax.none_of(Expr::col("key"), kept_keys.clone()),
    );
    conn.execute(delete).await?;

    let upsert = sql!(
        "INSERT INTO tickhost.state AS old (plugin_id, key, value)
         SELECT {plugin}, key, value FROM {rows} AS new WHERE true
         ON CONFLICT (plugin_id, key) DO UPDATE SET value = excluded.value WHERE {was_locked}",
        plugin,
        rows = syntax.rows([("key", kept_keys), ("value", kept_values)]),
        was_locked = syntax.one_of(Expr::col(("old", "key")), List::of(stored.keys().map(String::as_str))),
    );
    if conn.execute(upsert).await? < kept.len() as u64 {
        return Err(Error::Conflict("another run has just made an entry of the state".into()));
    }
    Ok(made)
}
