//! The hosts that use the database.

use crate::{
    db::{Conn, Result, Row, sql},
    domain::time::Timestamp,
};

#[derive(Debug, Clone)]
pub struct Presence {
    /// Its machine's name, its process id, and a suffix that is new at each start.
    pub name: String,
    /// The version of Tickhost that it runs.
    pub version: String,
    pub started_at: Timestamp,
    pub seen_at: Timestamp,
    /// The host has let a lease run out since `seen_at`.
    pub lapsed: bool,
}

pub async fn check_in(conn: &mut Conn, name: &str, now: Timestamp) -> Result<()> {
    let upsert = sql!(
        "INSERT INTO tickhost.host (name, version, started_at, seen_at, lapsed)
         VALUES ({name}, {version}, {now}, {now}, false) {or_replace}",
        or_replace = conn.syntax().or_replace("name", &["seen_at", "lapsed"]),
        name,
        now,
        version = env!("CARGO_PKG_VERSION"),
    );
    conn.execute(upsert).await.map(drop)
}

/// Notes that a host has let a lease run out. This never waits for a lock, because the host may have frozen while
/// it was checking in.
pub async fn note_lapse(conn: &mut Conn, name: &str) -> Result<()> {
    let lock = sql!("SELECT name FROM tickhost.host WHERE name = {name} {for_update_unless_locked}", name);
    let locked = conn.subquery(lock, 1).await?;
    conn.execute(sql!("UPDATE tickhost.host SET lapsed = true WHERE name = {locked}", locked)).await.map(drop)
}

pub async fn check_out(conn: &mut Conn, name: &str) -> Result<()> {
    conn.execute(sql!("DELETE FROM tickhost.host WHERE name = {name}", name)).await.map(drop)
}

/// Forgets the hosts that have not been seen after `since`.
pub async fn forget(conn: &mut Conn, since: Timestamp) -> Result<()> {
    conn.execute(sql!("DELETE FROM tickhost.host WHERE seen_at <= {since}", since)).await.map(drop)
}

pub async fn list(conn: &mut Conn) -> Result<Vec<Presence>> {
    let read = |row: &mut Row| {
        Ok(Presence {
            name: row.take()?,
            version: row.take()?,
            started_at: row.take()?,
            seen_at: row.take()?,
            lapsed: row.take()?,
        })
    };
    let list = sql!("SELECT name, version, started_at, seen_at, lapsed FROM tickhost.host ORDER BY name");
    conn.all(list, read).await
}
