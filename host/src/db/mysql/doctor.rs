//! What `tickhost doctor` checks on MySQL.

use super::{migrations, privileges};
use crate::db::{
    Conn, OpenError, Result, Row,
    doctor::{Findings, Level},
    sql,
};

pub async fn describe(conn: &mut Conn, product: &str) -> Result<String> {
    let describe = sql!("SELECT version(), current_user()");
    let (version, user): (String, String) = conn.one(describe, |row| Ok((row.take()?, row.take()?))).await?;
    let read = |row: &mut Row| row.take::<String>().and_then(|_name| row.take::<String>());
    let cipher = conn.one(sql!("SHOW SESSION STATUS LIKE 'Ssl_cipher'"), read).await?;
    let with = if cipher.is_empty() { "without" } else { "with" };
    Ok(format!("{product} {version}, as user {user}, {with} TLS"))
}

/// Checks that the user can keep the host's tables, and has no rights over the whole server.
pub async fn check_user(conn: &mut Conn, findings: &mut Findings) -> Result<()> {
    match privileges::check_own_tables(conn).await {
        Ok(()) => {}
        Err(OpenError::Refused(remedy)) => findings.note("privileges", Level::Fail, remedy),
        Err(OpenError::Database(error)) => return Err(error),
    }
    if !privileges::is_denied(conn, "DELETE FROM mysql.db").await? {
        findings.note("privileges", Level::Warn, "the user may change other users, which the host does not need");
    }
    findings.otherwise("privileges", "the user can keep the host's tables");
    Ok(())
}

pub async fn check_procedures(conn: &mut Conn, findings: &mut Findings) -> Result<()> {
    let has_tables = !conn.all(conn.engine().migrations.list_tables(), |_| Ok(())).await?.is_empty();
    if has_tables && !migrations::missing_procedures(conn).await?.is_empty() {
        let message = "some are missing, so events and timers from SQL fail until a host starts";
        findings.note("procedures", Level::Warn, message);
    }
    Ok(())
}

/// No session can ask for more than the server's own setting.
pub async fn check_durability(conn: &mut Conn, findings: &mut Findings) -> Result<()> {
    if conn.one(sql!("SELECT @@innodb_flush_log_at_trx_commit IN (0, 2)"), Row::take).await? {
        let message = "innodb_flush_log_at_trx_commit is not 1, so a crash can lose the last second's commits";
        findings.note("durability", Level::Warn, message);
    }
    findings.otherwise("durability", "a commit waits for the disk");
    Ok(())
}
