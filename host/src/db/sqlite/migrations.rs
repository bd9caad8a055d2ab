//! The host's tables on SQLite, whose names start with `tickhost_`.

use async_trait::async_trait;
use itertools::Itertools;

use crate::db::{
    Conn, OpenError, Result, Row, Statement,
    migration::{FORMAT, Migrations},
    sql,
};

const VIEWS: &str = include_str!("../../../migrations/sqlite/views.sql");

pub struct SqliteMigrations;

#[async_trait]
impl Migrations for SqliteMigrations {
    fn scripts(&self) -> [&'static str; FORMAT] {
        [
            include_str!("../../../migrations/sqlite/0001_initial.sql"),
            include_str!("../../../migrations/sqlite/0002_safe_intake.sql"),
        ]
    }

    fn list_tables(&self) -> Statement {
        sql!("SELECT substr(name, 10) FROM sqlite_schema WHERE type = 'table' AND name GLOB 'tickhost_*'")
    }

    fn seeded_tables(&self) -> &'static [&'static str] {
        &["bell"]
    }

    async fn drop_all(&self, tx: &mut Conn, tables: Vec<String>) -> Result<String> {
        let drop_views = VIEWS.lines().filter(|line| line.starts_with("DROP VIEW")).join("");
        let drop_tables = tables.iter().map(|table| format!("DROP TABLE {table};")).join("");
        tx.script(&(drop_views + &drop_tables)).await?;
        Ok(String::new())
    }

    async fn prepare(&self, _: &mut Conn) -> Result<(&'static str, &'static str), OpenError> {
        Ok(("TIMESTAMP", "BLOB"))
    }

    /// Makes the views afresh after a migration, or if a tool of the application's has dropped one.
    async fn finish(&self, tx: &mut Conn, has_migrated: bool) -> Result<()> {
        if has_migrated || lacks_views(tx).await? {
            tx.script(VIEWS).await?;
        }
        Ok(())
    }
}

async fn lacks_views(tx: &mut Conn) -> Result<bool> {
    let list = sql!("SELECT name FROM sqlite_schema WHERE type IN ('view', 'trigger')");
    let present = tx.all(list, Row::take::<String>).await?;
    let mut wanted = VIEWS.lines().filter_map(|line| line.strip_prefix("CREATE ")?.split(' ').nth(1));
    let is_present = |name: &str| present.iter().any(|found| found == name);
    Ok(!wanted.all(is_present))
}
