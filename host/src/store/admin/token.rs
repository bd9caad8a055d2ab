//! API tokens, and sign-ins to the console. Only the hashes of their secrets are stored.

use std::ops::Range;

use sea_query::{Expr, ExprTrait, Query};
use sha2::{Digest, Sha256};

use crate::{
    db::{Conn, Result, Row, sql},
    domain::{
        access::token::Token,
        id::{TeamId, TriggerId},
        time::Timestamp,
    },
};

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

async fn select(conn: &mut Conn, condition: Expr) -> Result<Vec<Token>> {
    let select = sql!(
        "SELECT token.name, token.role, team.name, p.name, t.name, token.expires_at FROM tickhost.token token
         LEFT JOIN tickhost.team team ON team.id = token.team_id
         LEFT JOIN tickhost.trigger t ON t.id = token.trigger_id
         LEFT JOIN tickhost.plugin p ON p.id = t.plugin_id
         WHERE {condition} ORDER BY token.name",
        condition
    );
    let read = |row: &mut Row| {
        Ok(Token {
            name: row.take()?,
            role: row.take()?,
            team: row.take()?,
            plugin: row.take()?,
            trigger: row.take()?,
            expires_at: row.take()?,
        })
    };
    conn.all(select.point(), read).await
}

pub async fn find(conn: &mut Conn, secret: &str) -> Result<Option<Token>> {
    Ok(select(conn, Expr::col(("token", "hash")).eq(hash(secret))).await?.pop())
}

pub async fn by_name(conn: &mut Conn, name: &str) -> Result<Option<Token>> {
    Ok(select(conn, Expr::col(("token", "name")).eq(name)).await?.pop())
}

pub async fn list(conn: &mut Conn) -> Result<Vec<Token>> {
    select(conn, Expr::Constant(true.into())).await
}

/// Stores a token unless its name is taken, and tells whether it did.
pub async fn create(
    conn: &mut Conn,
    token: &Token,
    secret: &str,
    team: Option<TeamId>,
    trigger: Option<TriggerId>,
    now: Timestamp,
) -> Result<bool> {
    let create = sql!(
        "INSERT INTO tickhost.token VALUES ({name}, {hash}, {role}, {team}, {trigger}, {now}, {expires_at})",
        name = token.name.as_str(),
        hash = hash(secret),
        role = token.role,
        expires_at = token.expires_at,
        team,
        trigger,
        now,
    );
    conn.insert_if_free(create).await
}

/// Deletes a token and its sign-ins, which would count again if a token with the same secret were made.
pub async fn remove(conn: &mut Conn, name: &str) -> Result<()> {
    let sign_out = sql!(
        "DELETE FROM tickhost.sign_in WHERE token_hash IN (SELECT hash FROM tickhost.token WHERE name = {name})",
        name
    );
    conn.execute(sign_out).await?;
    conn.execute(sql!("DELETE FROM tickhost.token WHERE name = {name}", name)).await.map(drop)
}

/// Stores a sign-in with the named token, and deletes the sign-ins that have expired.
pub async fn sign_in(conn: &mut Conn, name: &str, secret: &str, term: Range<Timestamp>) -> Result<()> {
    conn.execute(sql!("DELETE FROM tickhost.sign_in WHERE expires_at <= {now}", now = term.start)).await?;
    let add = sql!(
        "INSERT INTO tickhost.sign_in SELECT {hash}, hash, {expires_at} FROM tickhost.token WHERE name = {name}",
        name,
        hash = hash(secret),
        expires_at = term.end,
    );
    conn.execute(add).await.map(drop)
}

pub async fn sign_out(conn: &mut Conn, secret: &str) -> Result<()> {
    conn.execute(sql!("DELETE FROM tickhost.sign_in WHERE hash = {hash}", hash = hash(secret))).await.map(drop)
}

/// The token with which someone has signed in.
pub async fn signed_in(conn: &mut Conn, secret: &str, now: Timestamp) -> Result<Option<Token>> {
    let mut hashes = Query::select();
    hashes.column("token_hash").from_as(conn.syntax().own_table("sign_in"), "s");
    let has_secret = Expr::col(("s", "hash")).eq(hash(secret));
    let is_unexpired = Expr::col(("s", "expires_at")).gt(now.timestamp_micros());
    hashes.and_where(has_secret.and(is_unexpired));
    Ok(select(conn, Expr::col(("token", "hash")).in_subquery(hashes)).await?.pop())
}
