//! Idempotency keys: those that plugins claim, and those by which queues know a repeat.

use std::collections::{BTreeMap, HashMap, HashSet};

use sea_query::Expr;

use crate::{
    db::{Conn, List, Result, Row, sql},
    domain::{
        id::{PluginId, TriggerId},
        time::Timestamp,
    },
};

/// The same key in another scope is another key.
#[derive(Debug, Clone, Copy)]
pub enum Scope {
    Plugin(PluginId),
    Request(TriggerId),
    Event(TriggerId),
}

impl Scope {
    fn columns(self) -> (&'static str, i64) {
        match self {
            Self::Plugin(id) => ("plugin", id.0),
            Self::Request(id) => ("request", id.0),
            Self::Event(id) => ("event", id.0),
        }
    }
}

/// Tells which keys are new or had expired, and stores each of those with its digest. A claim of a
/// key that another transaction is claiming waits for that one's outcome.
pub async fn claim(
    conn: &mut Conn,
    scope: Scope,
    claims: &[(&str, Option<&str>)],
    expires_at: Option<Timestamp>,
    now: Timestamp,
) -> Result<Vec<bool>> {
    if claims.is_empty() {
        return Ok(Vec::new());
    }
    // The keys are sorted, so that two transactions cannot each hold one that the other waits for.
    // Of equal keys, the first stays.
    let distinct: BTreeMap<_, _> = claims.iter().rev().copied().collect();
    let (scope, owner) = scope.columns();
    let keys = List::of(distinct.keys().copied());
    let digests = List::of(distinct.values().copied());
    let claim = sql!(
        "INSERT INTO tickhost.idempotency AS known (scope, owner_id, key, digest, expires_at)
         SELECT {scope}, {owner}, key, digest, {expires_at} FROM {rows} AS new WHERE true
         ON CONFLICT (scope, owner_id, key) DO UPDATE SET digest = excluded.digest, expires_at = excluded.expires_at
         WHERE known.expires_at <= {now}
         RETURNING key",
        scope,
        owner,
        expires_at,
        now,
        rows = conn.syntax().rows([("key", keys), ("digest", digests)]),
    );
    let mut new: HashSet<String> = conn.all(claim, Row::take).await?.into_iter().collect();
    Ok(claims.iter().map(|(key, _)| new.remove(*key)).collect())
}

/// The digests with which these keys were claimed.
pub async fn digests(
    conn: &mut Conn,
    scope: Scope,
    keys: Vec<&str>,
    now: Timestamp,
) -> Result<HashMap<String, String>> {
    if keys.is_empty() {
        return Ok(HashMap::new());
    }
    let (scope, owner) = scope.columns();
    let listed = conn.syntax().one_of(Expr::col("key"), List::of(keys));
    let digests = sql!(
        "SELECT key, digest FROM tickhost.idempotency
         WHERE scope = {scope} AND owner_id = {owner} AND {listed} AND expires_at > {now}",
        now,
        scope,
        owner,
        listed
    );
    Ok(conn.all(digests, |row| Ok((row.take()?, row.take()?))).await?.into_iter().collect())
}
