//! The host's tables on MySQL, whose names start with `tickhost_`.
//!
//! Here each `CREATE` commits by itself. So the script adds its rows last: tables without them count as empty, and
//! are made afresh at the next start.

use async_trait::async_trait;

use crate::db::{
    Conn, Error, OpenError, Result, Row, Statement,
    migration::{FORMAT, Migrations},
    sql,
};

pub struct MySqlMigrations;

#[async_trait]
impl Migrations for MySqlMigrations {
    /// Format 1 had no MySQL.
    fn scripts(&self) -> [&'static str; FORMAT] {
        let initial = concat!(
            include_str!("../../../migrations/mysql/0002_tables.sql"),
            include_str!("../../../migrations/mysql/0002_procedures.sql"),
            include_str!("../../../migrations/mysql/0002_rows.sql"),
        );
        ["", initial]
    }

    /// The lock's name holds for the whole server, and may have 64 characters.
    async fn lock(&self, tx: &mut Conn) -> Result<()> {
        let has_lock: bool =
            tx.one(sql!("SELECT get_lock(concat('tickhost ', sha1(database())), 5)"), Row::take).await?;
        if has_lock { Ok(()) } else { Err(Error::Conflict("another host is migrating".into())) }
    }

    fn list_tables(&self) -> Statement {
        sql!(
            "SELECT substr(table_name, 10) FROM information_schema.tables
             WHERE table_schema = database() AND left(table_name, 9) = 'tickhost_'"
        )
    }

    fn seeded_tables(&self) -> &'static [&'static str] {
        &["wake_up"]
    }

    /// A grant on a procedure goes with it, and the host's user may not give it again.
    async fn drop_all(&self, tx: &mut Conn, tables: Vec<String>) -> Result<String> {
        tx.script(&format!("DROP TABLE {}", tables.join(", "))).await?;
        Ok(String::new())
    }

    async fn prepare(&self, _: &mut Conn) -> Result<(&'static str, &'static str), OpenError> {
        Ok(("datetime", "blob"))
    }
}
