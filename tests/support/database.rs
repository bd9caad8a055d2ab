//! An empty database of either kind, used as an application would use it.

use chrono::{DateTime, TimeDelta, Utc};
use sqlx::{
    AssertSqlSafe, Connection, PgConnection, PgPool, Row, SqlitePool,
    sqlite::{SqliteConnectOptions, SqliteJournalMode},
};
use tempfile::TempDir;

use super::{
    guests,
    postgres::{Server, shared_folder},
};

const SEOUL: TimeDelta = TimeDelta::hours(9);

#[derive(Debug, Clone)]
pub enum Engine {
    Sqlite,
    /// The URL of a server.
    Postgres(String),
}

#[derive(Clone)]
pub struct Database {
    pub url: String,
    /// The plugins' tables are as an ORM makes them, with times in Seoul's local time.
    pub orm: bool,
    pool: Pool,
    engine: Engine,
    name: String,
    _folder: std::sync::Arc<TempDir>,
}

#[derive(Clone)]
enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

/// Runs SQL on a pool of either kind, and reads every value as text.
macro_rules! fetch {
    ($pool:expr, $sql:expr) => {
        sqlx::raw_sql(AssertSqlSafe($sql)).fetch_all($pool).await.map(|rows| {
            let cells = |row: &_| {
                (0..Row::len(row))
                    .map(|index| Row::get_unchecked::<Option<String>, _>(row, index).unwrap_or("null".into()))
                    .collect::<Vec<_>>()
            };
            rows.iter().map(|row| cells(row).join("|")).collect()
        })
    };
}

impl Database {
    pub async fn create(engine: &Engine) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let name = format!("tickhost_test_{}", fastrand::u64(..));
        let (url, pool) = match engine {
            Engine::Sqlite => {
                let file = folder.path().join("app.db");
                let options = SqliteConnectOptions::new()
                    .filename(&file)
                    .create_if_missing(true)
                    .journal_mode(SqliteJournalMode::Wal);
                let pool = SqlitePool::connect_with(options.busy_timeout(super::PATIENCE)).await.unwrap();
                (format!("sqlite://{}", file.display()), Pool::Sqlite(pool))
            }
            Engine::Postgres(server) => {
                administer(server, &format!("CREATE DATABASE {name}")).await;
                let mut url = reqwest::Url::parse(server).unwrap();
                url.set_path(&name);
                (url.to_string(), Pool::Postgres(PgPool::connect(url.as_str()).await.unwrap()))
            }
        };
        Self { url, orm: false, pool, engine: engine.clone(), name, _folder: folder.into() }
    }

    pub async fn remove(self) {
        if let Engine::Postgres(server) = &self.engine {
            administer(server, &format!("DROP DATABASE {} WITH (FORCE)", self.name)).await;
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.pool, Pool::Postgres(_))
    }

    pub fn pick<T>(&self, sqlite: T, postgres: T) -> T {
        if self.is_postgres() { postgres } else { sqlite }
    }

    pub async fn try_rows(&self, sql: &str) -> sqlx::Result<Vec<String>> {
        match &self.pool {
            Pool::Sqlite(pool) => fetch!(pool, sql),
            Pool::Postgres(pool) => fetch!(pool, sql),
        }
    }

    /// Each row as its values with `|` between them.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{error}: {sql}"))
    }

    pub async fn run(&self, sql: &str) {
        self.rows(sql).await;
    }

    /// `SELECT count(*) FROM` the rest.
    pub async fn count(&self, rest: &str) -> u64 {
        self.rows(&format!("SELECT count(*) FROM {rest}")).await[0].parse().unwrap()
    }

    /// Inserts a row for each `i` from 1 to `count`.
    pub async fn fill(&self, into: &str, count: u64, values: &str) {
        self.run(&format!(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
             INSERT INTO {into} SELECT {values} FROM n"
        ))
        .await;
    }

    /// Creates a plugin's tables.
    pub async fn add_schema(&self, plugin: &str) {
        let dialect = self.pick("sqlite", "postgres");
        let file = guests::root().join(if self.orm {
            format!("tests/orm/{plugin}.{dialect}.sql")
        } else {
            format!("plugins/{plugin}/schema/{dialect}.sql")
        });
        self.run(&std::fs::read_to_string(file).unwrap()).await;
    }

    /// Gives PostgreSQL's later connections a setting, such as `timezone = 'Asia/Seoul'`.
    pub async fn set(&self, setting: &str) {
        self.run(&format!("ALTER DATABASE {} SET {setting}", self.name)).await;
    }

    /// The database's URL, with more options.
    pub fn url_with(&self, options: &str) -> String {
        format!("{}{}{options}", self.url, if self.url.contains('?') { '&' } else { '?' })
    }

    /// A SQLite database's file.
    pub fn file(&self) -> &str {
        self.url.strip_prefix("sqlite://").expect("this is for SQLite")
    }

    /// A transaction of the application's that stays open, on PostgreSQL.
    pub async fn begin(&self, sql: &str) -> sqlx::Transaction<'static, sqlx::Postgres> {
        let Pool::Postgres(pool) = &self.pool else { panic!("this is for PostgreSQL") };
        let mut transaction = pool.begin().await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *transaction).await.unwrap();
        transaction
    }

    /// Keeps SQLite's write lock for the application, until `meanwhile` has completed.
    pub async fn hold_write_lock(&self, meanwhile: impl Future<Output = ()>) {
        let Pool::Sqlite(pool) = &self.pool else { panic!("this is for SQLite") };
        let transaction = pool.begin_with("BEGIN IMMEDIATE").await.unwrap();
        meanwhile.await;
        transaction.commit().await.unwrap();
    }

    /// Runs SQL in a transaction, which is rolled back if it fails.
    pub async fn try_transaction(&self, sql: &str) -> sqlx::Result<()> {
        macro_rules! commit {
            ($begin:expr) => {{
                let mut transaction = $begin.await?;
                sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *transaction).await?;
                transaction.commit().await
            }};
        }
        match &self.pool {
            Pool::Sqlite(pool) => commit!(pool.begin_with("BEGIN IMMEDIATE")),
            Pool::Postgres(pool) => commit!(pool.begin()),
        }
    }

    /// An instant in SQL.
    pub fn time(&self, at: DateTime<Utc>) -> String {
        if self.orm {
            return format!("{}'{}'", self.pick("", "timestamp "), (at + SEOUL).format("%Y-%m-%d %H:%M:%S%.6f"));
        }
        format!("{}'{}'", self.pick("", "timestamptz "), at.format("%Y-%m-%dT%H:%M:%S%.6fZ"))
    }

    /// The seconds from the database's present moment to the time in a column.
    pub fn seconds_until(&self, column: &str) -> String {
        let offset = if self.orm { SEOUL.num_seconds() } else { 0 };
        self.pick(
            format!("unixepoch({column}, 'subsec') - unixepoch('subsec') - {offset}"),
            format!("extract(epoch FROM {column}) - extract(epoch FROM clock_timestamp()) - {offset}"),
        )
    }

    /// The flags that a host needs for this database.
    pub fn flags(&self) -> &'static [&'static str] {
        if self.orm { &["--column-zone", "Asia/Seoul"] } else { &[] }
    }

    /// The SQL name of one of the host's own tables or views.
    pub fn own(&self, name: &str) -> String {
        format!("tickhost{}{name}", self.pick("_", "."))
    }

    /// Makes the database run a statement after each change of a table's status, where `NEW` is the row.
    pub async fn after_status_change(&self, table: &str, statement: &str) {
        self.after(&format!("UPDATE OF status ON {table}"), statement).await;
    }

    /// Makes the database run a statement for each row of a change, such as `INSERT ON t`.
    pub async fn after(&self, change: &str, statement: &str) {
        let name = format!("watch_{}", fastrand::u32(..));
        let when = format!("AFTER {change} FOR EACH ROW");
        self.run(&self.pick(
            format!("CREATE TRIGGER {name} {when} BEGIN {statement}; END"),
            format!(
                "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN {statement}; RETURN NULL; END $$;
                 CREATE TRIGGER {name} {when} EXECUTE FUNCTION {name}()"
            ),
        ))
        .await;
    }
}

impl Server {
    /// A server for one test alone, with an empty database.
    pub async fn with_database(settings: &[&str]) -> (Self, Database) {
        let server = Self::start(shared_folder(), settings).expect("PostgreSQL is installed");
        let db = Database::create(&Engine::Postgres(server.url.clone())).await;
        (server, db)
    }
}

async fn administer(server: &str, sql: &str) {
    let mut conn = PgConnection::connect(server).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut conn).await.unwrap();
    conn.close().await.unwrap();
}
