//! Idempotency keys: those that plugins claim, and those by which queues know a repeat.

use std::collections::{BTreeMap, HashMap, HashSet};

use sea_query::Expr;

use crate::{
    db::{Conn, List, Result, Row, Statement, sql},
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
    let mut new = match conn.engine().has_returning {
        true => claim_at_once(conn, scope, &distinct, expires_at, now).await?,
        false => claim_in_steps(conn, scope, distinct, expires_at, now).await?,
    };
    Ok(claims.iter().map(|(key, _)| new.remove(*key)).collect())
}

/// Keys, each with its digest.
type Claims<'a> = BTreeMap<&'a str, Option<&'a str>>;

fn insertion(conn: &Conn, scope: Scope, claims: &Claims<'_>, expires_at: Option<Timestamp>) -> Statement {
    let (scope, owner) = scope.columns();
    let keys = List::of(claims.keys().copied());
    let digests = List::of(claims.values().copied());
    sql!(
        "(scope, owner_id, key, digest, expires_at)
         SELECT {scope}, {owner}, key, digest, {expires_at} FROM {rows} AS new WHERE true",
        scope,
        owner,
        expires_at,
        rows = conn.syntax().rows([("key", keys), ("digest", digests)]),
    )
}

/// Returns the keys that it has stored.
async fn claim_at_once(
    conn: &mut Conn,
    scope: Scope,
    claims: &Claims<'_>,
    expires_at: Option<Timestamp>,
    now: Timestamp,
) -> Result<HashSet<String>> {
    let claim = sql!(
        "INSERT INTO tickhost.idempotency AS known {rows}
         ON CONFLICT (scope, owner_id, key) DO UPDATE SET digest = excluded.digest, expires_at = excluded.expires_at
         WHERE known.expires_at <= {now}
         RETURNING key",
        rows = insertion(conn, scope, claims, expires_at),
        now,
    );
    Ok(conn.all(claim, Row::take).await?.into_iter().collect())
}

/// Does the same without an upsert. If another transaction stores one of the keys meanwhile, that is a conflict.
async fn claim_in_steps(
    conn: &mut Conn,
    scope: Scope,
    mut claims: Claims<'_>,
    expires_at: Option<Timestamp>,
    now: Timestamp,
) -> Result<HashSet<String>> {
    let stored = sql!(
        "SELECT key, coalesce(expires_at <= {now}, false) FROM tickhost.idempotency {index PRIMARY}
         WHERE {listed} {for_update_or_give_way}",
        listed = listed(conn, scope, claims.keys().copied()),
        now,
    );
    let mut expired = Vec::new();
    for (key, has_expired) in conn.all(stored, |row| Ok((row.take::<String>()?, row.take::<bool>()?))).await? {
        if has_expired {
            expired.push(key);
        } else {
            claims.remove(key.as_str());
        }
    }
    if !expired.is_empty() {
        let listed = listed(conn, scope, expired.iter().map(String::as_str));
        let listed = sql!("{listed} AND expires_at <= {now}", listed, now);
        conn.execute(conn.syntax().delete_by_key(sql!("tickhost.idempotency"), "digest", listed)).await?;
    }
    if !claims.is_empty() {
        let insert =
            sql!("INSERT INTO tickhost.idempotency {rows}", rows = insertion(conn, scope, &claims, expires_at));
        conn.insert_new(insert, claims.len(), "another transaction has just claimed the same key").await?;
    }
    Ok(claims.into_keys().map(str::to_owned).collect())
}

/// The condition that a row is one of these keys.
fn listed<'a>(conn: &Conn, scope: Scope, keys: impl IntoIterator<Item = &'a str>) -> Statement {
    let (scope, owner) = scope.columns();
    let has_key = conn.syntax().one_of(Expr::col("key"), List::of(keys));
    sql!("scope = {scope} AND owner_id = {owner} AND {has_key}", scope, owner, has_key)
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
    let listed = listed(conn, scope, keys);
    let digests =
        sql!("SELECT key, digest FROM tickhost.idempotency WHERE {listed} AND expires_at > {now}", listed, now);
    Ok(conn.all(digests, |row| Ok((row.take()?, row.take()?))).await?.into_iter().collect())
}
