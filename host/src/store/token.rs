//! API tokens. Only their hashes are stored.

use sha2::{Digest, Sha256};

use super::db::{Conn, Result, Row, sql};

fn hash(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

/// Makes `secret` the admin token, in place of any other.
pub async fn set_admin(conn: &mut Conn, secret: &str) -> Result<()> {
    let set = sql!(
        "INSERT INTO tickhost.token (name, hash) VALUES ('admin', {hash})
         ON CONFLICT (name) DO UPDATE SET hash = excluded.hash",
        hash = hash(secret),
    );
    conn.execute(set).await.map(drop)
}

/// Makes `secret` the admin token if there is none yet, and tells whether it did.
pub async fn create_admin(conn: &mut Conn, secret: &str) -> Result<bool> {
    let create = sql!(
        "INSERT INTO tickhost.token (name, hash) VALUES ('admin', {hash}) ON CONFLICT DO NOTHING",
        hash = hash(secret)
    );
    Ok(conn.execute(create).await? > 0)
}

pub async fn is_valid(conn: &mut Conn, secret: &str) -> Result<bool> {
    conn.one(sql!("SELECT EXISTS (SELECT 1 FROM tickhost.token WHERE hash = {hash})", hash = hash(secret)), Row::take)
        .await
}
