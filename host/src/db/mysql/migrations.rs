//! The host's tables on MySQL, whose names start with `tickhost_`.
//!
//! Here each `CREATE` commits by itself. So the script adds its rows last: tables without them count as empty, and
//! are made afresh at the next start.

use async_trait::async_trait;

use super::{error, privileges};
use crate::db::{
    Conn, Error, OpenError, Result, Row, Statement,
    migration::{FORMAT, Migrations},
    sql,
};

const SCRIPT: &str = include_str!("../../../migrations/mysql/0002_initial.sql");
const PROCEDURES: &str = include_str!("../../../migrations/mysql/procedures.sql");

pub struct MySqlMigrations;

/// The full names of the host's tables.
pub fn tables() -> impl Iterator<Item = &'static str> {
    let created = SCRIPT.lines().filter_map(|line| line.strip_prefix("CREATE TABLE ")?.strip_suffix(" ("));
    created.chain(["tickhost_migration"])
}

/// The statements that create those of the host's procedures that do not exist.
pub async fn missing_procedures(conn: &mut Conn) -> Result<Vec<&'static str>> {
    let list = sql!("SELECT routine_name FROM information_schema.routines WHERE routine_schema = database()");
    let names: Vec<String> = conn.all(list, Row::take).await?;
    let exists = |creation: &str| names.iter().any(|name| creation.contains(&format!("PROCEDURE {name}(")));
    Ok(PROCEDURES.split_inclusive("\nEND;\n").filter(|creation| !exists(creation)).collect())
}

#[async_trait]
impl Migrations for MySqlMigrations {
    /// Format 1 had no MySQL.
    fn scripts(&self) -> [&'static str; FORMAT] {
        ["", SCRIPT]
    }

    /// The lock's name holds for the whole server, and may have 64 characters.
    async fn lock(&self, tx: &mut Conn) -> Result<()> {
        let has_lock: bool =
            tx.one(sql!("SELECT get_lock(concat('tickhost ', left(sha2(database(), 256), 40)), 5)"), Row::take).await?;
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

    /// The procedures stay, and with them the application's grants on them.
    async fn drop_all(&self, tx: &mut Conn, tables: Vec<String>) -> Result<String> {
        tx.script(&format!("DROP TABLE {}", tables.join(", "))).await?;
        Ok(String::new())
    }

    async fn prepare(&self, tx: &mut Conn) -> Result<(&'static str, &'static str), OpenError> {
        privileges::check_own_tables(tx).await?;
        Ok(("datetime", "blob"))
    }

    /// Dumps leave procedures out, unless they are told otherwise.
    async fn finish(&self, tx: &mut Conn, _has_migrated: bool) -> Result<()> {
        let missing = missing_procedures(tx).await?;
        let definer = if missing.is_empty() { "" } else { privileges::definer(tx).await? };
        for creation in missing {
            match tx.script(&creation.replace("CREATE PROCEDURE", &format!("CREATE {definer} PROCEDURE"))).await {
                Err(error) if error::is_denial(&error) => return Err(privileges::for_procedures(tx).await?),
                created => created?,
            }
        }
        Ok(())
    }
}
