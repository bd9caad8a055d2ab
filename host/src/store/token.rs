//! API tokens. Only the hashes of their secrets are stored.

use sea_query::{Expr, ExprTrait};
use sha2::{Digest, Sha256};

use super::db::{Conn, Result, Row, sql};
use crate::domain::{
    id::{TeamId, TriggerId},
    time::Timestamp,
    token::Token,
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
    conn.all(select.point_if(true), read).await
}

pub async fn find(conn: &mut Conn, secret: &str) -> Result<Option<Token>> {
    Ok(select(conn, Expr::col("hash").eq(hash(secret))).await?.pop())
}

pub async fn by_name(conn: &mut Conn, name: &str) -> Result<Option<Token>> {
    Ok(select(conn, Expr::col(("token", "name")).eq(name)).await?.pop())
}

pub async fn list(conn: &mut Conn) -> Result<Vec<Token>> {
    select(conn, Expr::Constant(true.into())).await
}

/// Tells whether the name was free.
pub async fn create(
    conn: &mut Conn,
    token: &Token,
    secret: &str,
    team: Option<TeamId>,
    trigger: Option<TriggerId>,
    now: Timestamp,
) -> Result<bool> {
    let create = sql!(
        "INSERT INTO tickhost.token VALUES ({name}, {hash}, {role}, {team}, {trigger}, {now}, {expires_at}) ON CONFLICT DO NOTHING",
        name = token.name.as_str(),
        hash = hash(secret),
        role = token.role,
        expires_at = token.expires_at,
        team,
        trigger,
        now,
    );
    Ok(conn.execute(create).await? > 0)
}

pub async fn remove(conn: &mut Conn, name: &str) -> Result<()> {
    conn.execute(sql!("DELETE FROM tickhost.token WHERE name = {name}", name)).await.map(drop)
}
