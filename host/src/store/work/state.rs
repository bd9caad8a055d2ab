//! Plugins' own key-value state.

use std::collections::{BTreeMap, HashMap};

use sea_query::{Expr, ExprTrait, SelectStatement};

use crate::{
    db::{Conn, JoinedWrite, List, Lock, Result, sql},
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

    let mut gone = Vec::new();
    let mut replaced = Vec::new();
    let mut added = Vec::new();
    for (key, value) in &changed {
        match (stored.contains_key(key), value) {
            (true, None) => gone.push(key.as_str()),
            (true, Some(value)) => replaced.push((key.as_str(), value.as_str())),
            (false, Some(value)) => added.push((key.as_str(), value.as_str())),
            (false, None) => {}
        }
    }
    if !gone.is_empty() {
        let listed = conn.syntax().one_of(Expr::col("key"), List::of(gone));
        conn.execute(sql!("DELETE FROM tickhost.state WHERE plugin_id = {plugin} AND {listed}", plugin, listed))
            .await?;
    }
    if !replaced.is_empty() {
        let condition =
            Expr::col(("t", "plugin_id")).eq(plugin.0).and(Expr::col(("t", "key")).equals(("input", "key")));
        let write = JoinedWrite {
            table: sql!("tickhost.state"),
            index: Some("PRIMARY".into()),
            input: Some(as_rows(conn, &replaced)),
            condition,
        };
        let update = conn.syntax().update(write, vec![("value".into(), Expr::col(("input", "value")))]);
        conn.execute(update).await?;
    }
    if !added.is_empty() {
        let insert = sql!(
            "INSERT INTO tickhost.state (plugin_id, key, value)
             SELECT {plugin}, key, value FROM {rows} AS new WHERE true",
            plugin,
            rows = as_rows(conn, &added),
        );
        conn.insert_new(insert, added.len(), "another run has just made an entry of the state").await?;
    }
    Ok(made)
}

fn as_rows(conn: &Conn, entries: &[(&str, &str)]) -> SelectStatement {
    let keys = List::of(entries.iter().map(|&(key, _)| key));
    let values = List::of(entries.iter().map(|&(_, value)| value));
    conn.syntax().rows([("key", keys), ("value", values)])
}
