//! An empty database of any kind, used as an application would use it.

use std::sync::Arc;

use reqwest::Url;
use sqlx::{
    AssertSqlSafe, Connection, Executor, MySqlConnection, MySqlPool, PgConnection, PgPool, Row, SqlitePool,
    mysql::{MySqlConnectOptions, MySqlPoolOptions, MySqlSslMode},
    sqlite::{SqliteConnectOptions, SqliteJournalMode},
};
use tempfile::TempDir;

use super::{Kind, Server, dialect};

/// With these settings, the application's SQL on MySQL can be spelled as on the other databases.
const MYSQL_SESSION: &str = "SET sql_mode = 'STRICT_TRANS_TABLES,ANSI_QUOTES,PIPES_AS_CONCAT,NO_BACKSLASH_ESCAPES';
                             /*!80000 SET cte_max_recursion_depth = 100000000 */
                             /*M! SET max_recursive_iterations = 100000000 */";

#[derive(Clone)]
pub struct Database {
    pub kind: Kind,
    /// The URL for hosts. On MySQL its user has rights on this database alone.
    pub url: String,
    /// The URL of the server, for a user who may create databases.
    pub server_url: String,
    /// The database's name, which its MySQL user has too.
    pub name: String,
    /// The plugins' tables are as an ORM makes them, with times in Seoul's local time.
    pub orm: bool,
    pool: Pool,
    _folder: Arc<TempDir>,
}

#[derive(Clone)]
enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
    MySql(MySqlPool),
}

/// A transaction of the application's. It rolls back when it is dropped.
pub enum Transaction {
    Sqlite(sqlx::Transaction<'static, sqlx::Sqlite>),
    Postgres(sqlx::Transaction<'static, sqlx::Postgres>),
    MySql(sqlx::Transaction<'static, sqlx::MySql>),
}

/// Evaluates one expression for whichever driver a pool or a transaction has.
macro_rules! with_driver {
    ($enum:ident, $value:expr, |$inner:ident| $body:expr) => {
        match $value {
            $enum::Sqlite($inner) => $body,
            $enum::Postgres($inner) => $body,
            $enum::MySql($inner) => $body,
        }
    };
}

/// Runs SQL with any driver, and reads every value as text.
macro_rules! fetch {
    ($executor:expr, $sql:expr) => {
        sqlx::raw_sql(AssertSqlSafe($sql)).fetch_all($executor).await.map(|rows| {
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
    pub async fn create(server: &Server) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let name = format!("tickhost_test_{}", fastrand::u64(..1 << 48));
        let (server_url, url, pool) = match server {
            Server::Sqlite => {
                let file = folder.path().join("app.db");
                let options = SqliteConnectOptions::new()
                    .filename(&file)
                    .create_if_missing(true)
                    .journal_mode(SqliteJournalMode::Wal);
                let pool = SqlitePool::connect_with(options.busy_timeout(super::PATIENCE)).await.unwrap();
                ("", format!("sqlite://{}", file.display()), Pool::Sqlite(pool))
            }
            Server::Postgres(server) => {
                administer(&server.url, &format!("CREATE DATABASE {name}")).await;
                let url = with_path(&server.url, &name);
                (&*server.url, url.to_string(), Pool::Postgres(PgPool::connect(url.as_str()).await.unwrap()))
            }
            Server::MySql(server, _) => {
                let create = format!(
                    "CREATE DATABASE {name} CHARACTER SET utf8mb4;
                     CREATE USER {name} IDENTIFIED BY 'change-me';
                     GRANT ALL ON {name}.* TO {name}"
                );
                administer(&server.url, &create).await;
                let url = with_path(&server.url, &name);
                (&*server.url, as_user(url.as_str(), &name), Pool::MySql(connect_to_mysql(&url).await))
            }
        };
        Self { kind: server.kind(), url, server_url: server_url.into(), name, orm: false, pool, _folder: folder.into() }
    }

    pub async fn remove(self) {
        let name = &self.name;
        if self.is_postgres() {
            administer(&self.server_url, &format!("DROP DATABASE {name} WITH (FORCE)")).await;
        } else if self.is_mysql() {
            // An open transaction or a table's lock would hold up the drop.
            let mut conn = MySqlConnection::connect(&self.server_url).await.unwrap();
            let list = format!("SELECT id FROM information_schema.processlist WHERE db = '{name}'");
            let ids: Vec<String> = fetch!(&mut conn, list).unwrap();
            for id in ids {
                let _ = conn.execute(AssertSqlSafe(format!("KILL {id}"))).await;
            }
            conn.execute(AssertSqlSafe(format!("DROP USER {name}; DROP DATABASE {name}"))).await.unwrap();
        }
    }

    pub fn is_postgres(&self) -> bool {
        self.kind == Kind::Postgres
    }

    /// Whether it is MySQL or MariaDB.
    pub fn is_mysql(&self) -> bool {
        self.kind.flavour().is_some()
    }

    /// Whether several hosts may use it, and several transactions write at once.
    pub fn is_shared(&self) -> bool {
        self.kind != Kind::Sqlite
    }

    pub fn pick<T>(&self, sqlite: T, postgres: T, mysql: T) -> T {
        match self.kind {
            Kind::Sqlite => sqlite,
            Kind::Postgres => postgres,
            Kind::MySql | Kind::MariaDb => mysql,
        }
    }

    /// Runs SQL, in which tables may be defined with [PostgreSQL's types](dialect::with_mysql_types).
    pub async fn try_rows(&self, sql: &str) -> sqlx::Result<Vec<String>> {
        let sql = if self.is_mysql() { dialect::with_mysql_types(sql) } else { sql.to_owned() };
        self.try_as_written(&sql).await
    }

    pub async fn try_as_written(&self, sql: &str) -> sqlx::Result<Vec<String>> {
        with_driver!(Pool, &self.pool, |pool| fetch!(pool, sql))
    }

    /// Each row as its values with `|` between them.
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        self.try_rows(sql).await.unwrap_or_else(|error| panic!("{error}: {sql}"))
    }

    pub async fn run(&self, sql: &str) {
        self.rows(sql).await;
    }

    /// Runs a statement, and returns how many rows it changed.
    pub async fn execute(&self, sql: &str) -> u64 {
        with_driver!(Pool, &self.pool, |pool| pool.execute(AssertSqlSafe(sql)).await.unwrap().rows_affected())
    }

    /// `SELECT count(*) FROM` the rest.
    pub async fn count(&self, rest: &str) -> u64 {
        self.rows(&format!("SELECT count(*) FROM {rest}")).await[0].parse().unwrap()
    }

    /// Inserts a row for each `i` from 1 to `count`.
    pub async fn fill(&self, into: &str, count: u64, values: &str) {
        self.run(&format!(
            "INSERT INTO {into}
             WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count})
             SELECT {values} FROM n"
        ))
        .await;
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

    /// Runs SQL in a transaction that stays open.
    pub async fn begin(&self, sql: &str) -> Transaction {
        self.try_begin(sql).await.unwrap_or_else(|error| panic!("{error}: {sql}"))
    }

    /// Begins a transaction on a server, at the level that hosts use.
    pub async fn begin_read_committed(&self) -> Transaction {
        let Pool::MySql(pool) = &self.pool else { return self.begin("SELECT 1").await };
        let begin = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; BEGIN";
        Transaction::MySql(pool.begin_with(begin).await.unwrap())
    }

    async fn try_begin(&self, sql: &str) -> sqlx::Result<Transaction> {
        let mut transaction = match &self.pool {
            Pool::Sqlite(pool) => Transaction::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
            Pool::Postgres(pool) => Transaction::Postgres(pool.begin().await?),
            Pool::MySql(pool) => Transaction::MySql(pool.begin().await?),
        };
        transaction.try_run(sql).await?;
        Ok(transaction)
    }

    /// Keeps SQLite's write lock for the application, until `meanwhile` has completed.
    pub async fn hold_write_lock(&self, meanwhile: impl Future<Output = ()>) {
        let transaction = self.begin("SELECT 1").await;
        meanwhile.await;
        transaction.commit().await.unwrap();
    }

    /// Runs SQL in a transaction, which is rolled back if it fails.
    pub async fn try_transaction(&self, sql: &str) -> sqlx::Result<()> {
        self.try_begin(sql).await?.commit().await
    }
}

impl Transaction {
    pub async fn try_run(&mut self, sql: &str) -> sqlx::Result<()> {
        self.try_rows(sql).await.map(drop)
    }

    pub async fn try_rows(&mut self, sql: &str) -> sqlx::Result<Vec<String>> {
        with_driver!(Self, self, |open| fetch!(&mut **open, sql))
    }

    pub async fn commit(self) -> sqlx::Result<()> {
        with_driver!(Self, self, |open| open.commit().await)
    }

    pub async fn rollback(self) -> sqlx::Result<()> {
        with_driver!(Self, self, |open| open.rollback().await)
    }
}

/// The URL for another user, whose password is `change-me`.
pub fn as_user(url: &str, user: &str) -> String {
    let mut url = Url::parse(url).unwrap();
    url.set_username(user).and(url.set_password(Some("change-me"))).unwrap();
    url.into()
}

fn with_path(server: &str, database: &str) -> Url {
    let mut url = Url::parse(server).unwrap();
    url.set_path(database);
    url
}

/// The driver sets the session's zone to UTC.
async fn connect_to_mysql(url: &Url) -> MySqlPool {
    let options = url.as_str().parse::<MySqlConnectOptions>().unwrap().ssl_mode(MySqlSslMode::Disabled);
    let pool = MySqlPoolOptions::new()
        .after_connect(|conn, _| Box::pin(async move { conn.execute(MYSQL_SESSION).await.map(drop) }));
    pool.connect_with(options).await.unwrap()
}

async fn administer(server: &str, sql: &str) {
    let statements = sqlx::raw_sql(AssertSqlSafe(sql));
    if server.starts_with("postgres") {
        let mut conn = PgConnection::connect(server).await.unwrap();
        statements.execute(&mut conn).await.unwrap();
        conn.close().await.unwrap();
    } else {
        let mut conn = MySqlConnection::connect(server).await.unwrap();
        statements.execute(&mut conn).await.unwrap();
        conn.close().await.unwrap();
    }
}
