//! Creates the host's tables, and brings those of an earlier release up to date.

use std::time::Duration;

use async_trait::async_trait;
use sea_query::Expr;
use sha2::{Digest, Sha384};
use tokio::time::{Instant, sleep};

use super::{Conn, Db, Error, OpenError, Purpose, Result, Row, Statement, sql};
use crate::domain::{Invalid, invalid, require};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(600);
/// The pause after a transaction of the application's, or another host that is starting, was in the way.
const PAUSE: Duration = Duration::from_millis(200);

/// The format of the tables that this release uses. Each format is one migration.
pub const FORMAT: usize = 2;
const DESCRIPTIONS: [&str; FORMAT] = ["initial", "safe intake"];

#[async_trait]
pub trait Migrations: Sync {
    /// The SQL of each format.
    fn scripts(&self) -> [&'static str; FORMAT];

    /// Waits for any other host that is migrating.
    async fn lock(&self, _tx: &mut Conn) -> Result<()> {
        Ok(())
    }

    /// The statement that lists the tables whose names have the host's prefix, each without that.
    fn list_tables(&self) -> Statement;

    /// The tables that have a row from the start, and so show nothing of whether a host has used the database.
    fn seeded_tables(&self) -> &'static [&'static str] {
        &[]
    }

    /// Why new tables would halt a replica of the application's, if they would.
    async fn replication_hazard(&self, _conn: &mut Conn) -> Result<Option<Invalid>> {
        Ok(None)
    }

    /// Drops these tables, and all else of the host's. Returns the SQL that grants again what was granted on it.
    async fn drop_all(&self, tx: &mut Conn, tables: Vec<String>) -> Result<String>;

    /// Makes room for the host's tables. Returns the types of an instant and of bytes, for the table of migrations.
    async fn prepare(&self, tx: &mut Conn) -> Result<(&'static str, &'static str), OpenError>;

    /// The last step of each start, whether or not it `has_migrated`.
    async fn finish(&self, _tx: &mut Conn, _has_migrated: bool) -> Result<()> {
        Ok(())
    }
}

/// What a database has of the host's.
#[derive(Debug, PartialEq)]
pub enum Stored {
    Nothing,
    /// Tables without any rows, as a dump of the schema alone makes them.
    Empty,
    Format(usize),
}

pub async fn run(db: &Db, accepts_hazard: bool) -> Result<(), OpenError> {
    let began = Instant::now();
    loop {
        match attempt(db, accepts_hazard).await {
            Err(OpenError::Database(Error::Conflict(_))) if began.elapsed() < TIME_LIMIT => {
                tracing::info!("waiting for other transactions to let go of the host's tables");
                sleep(PAUSE.max(began.elapsed() / 10)).await;
            }
            ended => return ended,
        }
    }
}

/// Migrates in one transaction, which works behind any pooler and leaves no lock behind if it fails.
async fn attempt(db: &Db, accepts_hazard: bool) -> Result<(), OpenError> {
    let migrations = db.engine().migrations;
    let mut tx = db.begin(Purpose::Migration).await?;
    migrations.lock(&mut tx).await?;
    let stored = inspect(&mut tx).await?;
    let applied = if let Stored::Format(format) = stored { format } else { 0 };
    if applied < FORMAT {
        if let Some(hazard) = migrations.replication_hazard(&mut tx).await?
            && !accepts_hazard
        {
            return Err(hazard.into());
        }
        migrate(&mut tx, &stored, applied).await?;
    }
    migrations.finish(&mut tx, applied < FORMAT).await?;
    Ok(tx.commit().await?)
}

pub async fn inspect(conn: &mut Conn) -> Result<Stored, OpenError> {
    let prefix = conn.syntax().table_prefix();
    let tables = tables(conn).await?;
    let mut filled = Vec::new();
    for table in &tables {
        let full_name = Expr::cust(format!("{prefix}{table}"));
        let has_rows = sql!("SELECT EXISTS (SELECT 1 FROM {full_name})", full_name);
        if conn.one(has_rows, Row::take).await? {
            filled.push(table.as_str());
        }
    }
    // The team `default` cannot be deleted, so every database that a host has set up has both.
    if filled.contains(&"migration") && filled.contains(&"team") {
        let format: u64 = conn.one(sql!("SELECT max(version) FROM tickhost.migration"), Row::take).await?;
        require!(
            format <= FORMAT as u64,
            "its Tickhost tables have format {format}, which is newer than this release: \
             run the release that last used it, or a later one"
        );
        return Ok(Stored::Format(format as usize));
    }
    let seeded = conn.engine().migrations.seeded_tables();
    match filled.into_iter().find(|table| *table != "migration" && !seeded.contains(table)) {
        Some(table) => Err(OpenError::from(invalid!(
            "it has only a part of Tickhost's data: `{prefix}{table}` has rows, but the teams or the list of \
             migrations are missing. Restore all of the host's tables, or empty them all"
        ))),
        None if tables.is_empty() => Ok(Stored::Nothing),
        None => Ok(Stored::Empty),
    }
}

/// The host's tables that exist, each without its prefix.
async fn tables(conn: &mut Conn) -> Result<Vec<String>> {
    let migrations = conn.engine().migrations;
    let prefix = conn.syntax().table_prefix();
    // The application may have tables of its own among them.
    let is_own = |name: &String| {
        let creation = format!("CREATE TABLE {prefix}{name} (");
        name == "migration" || migrations.scripts().iter().any(|script| script.contains(&creation))
    };
    let names = conn.all(migrations.list_tables(), Row::take).await?;
    Ok(names.into_iter().filter(is_own).collect())
}

async fn migrate(tx: &mut Conn, stored: &Stored, applied: usize) -> Result<(), OpenError> {
    let migrations = tx.engine().migrations;
    let mut grants = String::new();
    // A dump does not say which format it has, and some leave out views and functions. So empty tables are made afresh.
    if *stored == Stored::Empty {
        let prefix = tx.syntax().table_prefix();
        let names = tables(tx).await?.iter().map(|table| format!("{prefix}{table}")).collect();
        grants = migrations.drop_all(tx, names).await?;
    }
    if applied == 0 {
        create_history(tx).await?;
    }
    for (index, script) in migrations.scripts().into_iter().enumerate().skip(applied) {
        let began = Instant::now();
        tx.script(script).await?;
        let note = sql!(
            "INSERT INTO tickhost.migration (version, description, success, checksum, execution_time)
             VALUES ({version}, {description}, true, {checksum}, {nanos})",
            version = index + 1,
            description = DESCRIPTIONS[index],
            checksum = &Sha384::digest(script)[..],
            nanos = began.elapsed().as_nanos() as u64,
        );
        tx.execute(note).await?;
    }
    Ok(tx.script(&grants).await?)
}

/// Creates the table of the migrations that have been applied.
async fn create_history(tx: &mut Conn) -> Result<(), OpenError> {
    let (instant, bytes) = tx.engine().migrations.prepare(tx).await?;
    let create = format!(
        "CREATE TABLE {}migration (
             version        bigint PRIMARY KEY,
             description    text NOT NULL,
             installed_on   {instant} NOT NULL DEFAULT CURRENT_TIMESTAMP,
             success        boolean NOT NULL,
             checksum       {bytes} NOT NULL,
             execution_time bigint NOT NULL
         )",
        tx.syntax().table_prefix()
    );
    Ok(tx.script(&create).await?)
}
