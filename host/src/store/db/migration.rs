//! Creates the host's tables, and brings those of an earlier release up to date.

use std::time::Duration;

use itertools::Itertools;
use sea_query::Expr;
use sha2::{Digest, Sha384};
use tokio::time::{Instant, sleep};

use super::{Conn, Db, Dialect, Error, OpenError, Purpose, Result, Row, sql};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(600);
/// The pause after a transaction of the application's, or another host that is starting, was in the way.
const PAUSE: Duration = Duration::from_millis(200);
/// "tickhost" in ASCII.
const LOCK: i64 = 0x7469_636b_686f_7374;

/// The format of the tables that this release uses. Each format is one migration.
pub const FORMAT: usize = 2;

const POSTGRES: [(&str, &str); FORMAT] = [
    ("initial", include_str!("../../../migrations/postgres/0001_initial.sql")),
    ("safe intake", include_str!("../../../migrations/postgres/0002_safe_intake.sql")),
];
const SQLITE: [(&str, &str); FORMAT] = [
    ("initial", include_str!("../../../migrations/sqlite/0001_initial.sql")),
    ("safe intake", include_str!("../../../migrations/sqlite/0002_safe_intake.sql")),
];
const SQLITE_VIEWS: &str = include_str!("../../../migrations/sqlite/views.sql");
const DROP_POSTGRES: &str = include_str!("../../../migrations/postgres/drop_empty.sql");

/// What a database has of the host's.
#[derive(Debug, PartialEq)]
pub enum Stored {
    Nothing,
    /// Tables without any rows, as a dump of the schema alone makes them.
    Empty,
    Format(usize),
}

pub(super) async fn run(db: &Db, accepts_publication: bool) -> Result<(), OpenError> {
    let began = Instant::now();
    loop {
        match attempt(db, accepts_publication).await {
            Err(OpenError::Database(Error::Conflict(_))) if began.elapsed() < TIME_LIMIT => {
                tracing::info!("waiting for other transactions to let go of the host's tables");
                sleep(PAUSE.max(began.elapsed() / 10)).await;
            }
            ended => return ended,
        }
    }
}

/// In one transaction, which is right behind any pooler and leaves no lock behind if it fails.
async fn attempt(db: &Db, accepts_publication: bool) -> Result<(), OpenError> {
    let mut tx = db.begin(Purpose::Migration).await?;
    let dialect = tx.dialect();
    if dialect == Dialect::Postgres {
        tx.script(&format!("SELECT pg_advisory_xact_lock({LOCK})")).await?;
    }
    let stored = inspect(&mut tx).await?;
    let applied = if let Stored::Format(format) = stored { format } else { 0 };
    if applied < FORMAT {
        if let Some(name) = publication(&mut tx).await?.filter(|_| !accepts_publication) {
            return Err(OpenError::Publication(name));
        }
        migrate(&mut tx, &stored, applied).await?;
    }
    if dialect == Dialect::Sqlite && (applied < FORMAT || lacks_views(&mut tx).await?) {
        tx.script(SQLITE_VIEWS).await?;
    }
    Ok(tx.commit().await?)
}

pub async fn inspect(conn: &mut Conn) -> Result<Stored, OpenError> {
    let tables = tables(conn).await?;
    let mut filled = Vec::new();
    for table in &tables {
        let has_rows = sql!("SELECT EXISTS (SELECT 1 FROM {table})", table = own(conn.dialect(), table));
        if conn.one(has_rows, Row::take).await? {
            filled.push(table.as_str());
        }
    }
    // The team `default` cannot be deleted, so every database that a host has set up has both.
    if filled.contains(&"migration") && filled.contains(&"team") {
        let format: u64 = conn.one(sql!("SELECT max(version) FROM tickhost.migration"), Row::take).await?;
        return if format > FORMAT as u64 {
            Err(OpenError::Newer(format))
        } else {
            Ok(Stored::Format(format as usize))
        };
    }
    match filled.into_iter().find(|table| !["migration", "bell"].contains(table)) {
        Some(table) => Err(OpenError::Partial(format!("{}{table}", conn.dialect().table_prefix()))),
        None if tables.is_empty() => Ok(Stored::Nothing),
        None => Ok(Stored::Empty),
    }
}

/// A publication that would send a subscriber the rows of tables which it does not have, and so halt it.
pub async fn publication(conn: &mut Conn) -> Result<Option<String>> {
    if conn.dialect() == Dialect::Sqlite {
        return Ok(None);
    }
    let find = sql!(
        "SELECT CAST(pubname AS text) FROM pg_publication WHERE puballtables
         UNION ALL SELECT CAST(pubname AS text) FROM pg_publication_tables WHERE schemaname = 'tickhost'
         UNION ALL SELECT split_part((pg_identify_object(classid, objid, objsubid)).identity, ' in publication ', 2)
                   FROM pg_depend WHERE classid = to_regclass('pg_publication_namespace') AND refobjid = to_regnamespace('tickhost')
         LIMIT 1"
    );
    conn.optional(find, Row::take).await
}

fn migrations(dialect: Dialect) -> [(&'static str, &'static str); FORMAT] {
    if dialect == Dialect::Postgres { POSTGRES } else { SQLITE }
}

/// The host's tables that exist, each without its prefix.
async fn tables(conn: &mut Conn) -> Result<Vec<String>> {
    let dialect = conn.dialect();
    let list = match dialect {
        Dialect::Postgres => sql!("SELECT CAST(tablename AS text) FROM pg_tables WHERE schemaname = 'tickhost'"),
        Dialect::Sqlite => {
            sql!("SELECT substr(name, 10) FROM sqlite_schema WHERE type = 'table' AND name GLOB 'tickhost_*'")
        }
    };
    // The application may have tables of its own among them.
    let is_own = |name: &String| {
        let creation = format!("CREATE TABLE {}{name} (", dialect.table_prefix());
        name == "migration" || migrations(dialect).iter().any(|(_, sql)| sql.contains(&creation))
    };
    Ok(conn.all(list, Row::take).await?.into_iter().filter(is_own).collect())
}

fn own(dialect: Dialect, table: &str) -> Expr {
    Expr::cust(format!("{}{table}", dialect.table_prefix()))
}

async fn migrate(tx: &mut Conn, stored: &Stored, applied: usize) -> Result<(), OpenError> {
    let mut grants = String::new();
    if *stored == Stored::Empty {
        grants = drop_all(tx).await?;
    }
    if applied == 0 {
        create_history(tx).await?;
    }
    for (version, (description, sql)) in (1_i64..).zip(migrations(tx.dialect())).skip(applied) {
        let began = Instant::now();
        tx.script(sql).await?;
        let note = sql!(
            "INSERT INTO tickhost.migration (version, description, success, checksum, execution_time)
             VALUES ({version}, {description}, true, {checksum}, {nanos})",
            version,
            description,
            checksum = &Sha384::digest(sql)[..],
            nanos = began.elapsed().as_nanos() as u64,
        );
        tx.execute(note).await?;
    }
    Ok(tx.script(&grants).await?)
}

/// A dump does not say which format it has, and some leave out views and functions. So the empty
/// tables are made afresh. Returns the SQL that grants again what was granted on the application's two views.
async fn drop_all(tx: &mut Conn) -> Result<String> {
    let dialect = tx.dialect();
    let tables = tables(tx).await?.into_iter().map(|table| format!("{}{table}", dialect.table_prefix())).collect_vec();
    if dialect == Dialect::Sqlite {
        let drop_views = SQLITE_VIEWS.lines().filter(|line| line.starts_with("DROP VIEW")).join("");
        let drop_tables = tables.iter().map(|table| format!("DROP TABLE {table};")).join("");
        tx.script(&(drop_views + &drop_tables)).await?;
        return Ok(String::new());
    }
    let grants = sql!(
        "SELECT format('GRANT %s ON tickhost.%I TO %s;', privilege_type, relname,
                       CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END)
         FROM pg_class, aclexplode(relacl)
         WHERE relnamespace = to_regnamespace('tickhost') AND relname IN ('event', 'timer') AND grantee <> relowner"
    );
    let grants = tx.all(grants, Row::take::<String>).await?.concat();
    tx.script(&format!("{DROP_POSTGRES} DROP TABLE {}", tables.join(", "))).await?;
    Ok(grants)
}

/// Creates the table of the migrations that have been applied, and the schema for it.
async fn create_history(tx: &mut Conn) -> Result<(), OpenError> {
    let (instant, bytes) = match tx.dialect() {
        Dialect::Postgres => create_schema(tx).await.map(|()| ("timestamptz", "bytea"))?,
        Dialect::Sqlite => ("TIMESTAMP", "BLOB"),
    };
    let create = format!(
        "CREATE TABLE {}migration (
             version        bigint PRIMARY KEY,
             description    text NOT NULL,
             installed_on   {instant} NOT NULL DEFAULT CURRENT_TIMESTAMP,
             success        boolean NOT NULL,
             checksum       {bytes} NOT NULL,
             execution_time bigint NOT NULL
         )",
        tx.dialect().table_prefix()
    );
    Ok(tx.script(&create).await?)
}

/// `IF NOT EXISTS` needs the right to create schemas even if this one is there.
async fn create_schema(tx: &mut Conn) -> Result<(), OpenError> {
    let ask = sql!(
        "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'tickhost'),
                has_database_privilege(current_database(), 'CREATE')"
    );
    match tx.one(ask, |row| Ok((row.take()?, row.take()?))).await? {
        (true, _) => Ok(()),
        (false, true) => Ok(tx.script("CREATE SCHEMA tickhost").await?),
        (false, false) => Err(OpenError::NoSchema),
    }
}

async fn lacks_views(tx: &mut Conn) -> Result<bool> {
    let list = sql!("SELECT name FROM sqlite_schema WHERE type IN ('view', 'trigger')");
    let present = tx.all(list, Row::take::<String>).await?;
    let mut wanted = SQLITE_VIEWS.lines().filter_map(|line| line.strip_prefix("CREATE ")?.split(' ').nth(1));
    Ok(wanted.any(|name| !present.iter().any(|found| found == name)))
}
