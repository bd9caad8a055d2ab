//! The application's SQL, where the databases spell it differently.

use std::fmt::Display;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

use super::{Database, guests};

const SEOUL: TimeDelta = TimeDelta::hours(9);

/// Tests define their tables with PostgreSQL's types, which SQLite takes too. This gives MySQL its own.
/// A type in upper case is left as it is.
pub fn with_mysql_types(sql: &str) -> String {
    let types = [
        ("timestamptz", "TIMESTAMP(6)"),
        (" timestamp", " DATETIME(6)"),
        // A `text` column can have neither an index nor a plain default.
        (" text PRIMARY KEY", " VARCHAR(700) PRIMARY KEY"),
        (" text UNIQUE", " VARCHAR(700) UNIQUE"),
        (" text NOT NULL DEFAULT", " VARCHAR(700) NOT NULL DEFAULT"),
    ];
    if !sql.contains("CREATE TABLE") {
        return sql.to_owned();
    }
    types.iter().fold(sql.to_owned(), |sql, (postgres, mysql)| sql.replace(postgres, mysql))
}

impl Database {
    /// Creates a plugin's tables.
    pub async fn add_schema(&self, plugin: &str) {
        let dialect = self.pick("sqlite", "postgres", "mysql");
        let file = guests::root().join(if self.orm {
            format!("tests/orm/{plugin}.{dialect}.sql")
        } else {
            format!("plugins/{plugin}/schema/{dialect}.sql")
        });
        self.try_as_written(&std::fs::read_to_string(file).unwrap()).await.unwrap();
    }

    /// The flags that a host needs for this database.
    pub fn flags(&self) -> &'static [&'static str] {
        if self.orm { &["--column-zone", "Asia/Seoul"] } else { &[] }
    }

    /// The SQL name of one of the host's own tables or views.
    pub fn own(&self, name: &str) -> String {
        format!("tickhost{}{name}", self.pick("_", ".", "_"))
    }

    /// The definition of a key that numbers the rows.
    pub fn serial_key(&self) -> &'static str {
        self.pick(
            "INTEGER PRIMARY KEY",
            "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
            "bigint AUTO_INCREMENT PRIMARY KEY",
        )
    }

    pub fn drop_index(&self, name: &str, table: &str) -> String {
        if self.is_mysql() { format!("DROP INDEX {name} ON {table}") } else { format!("DROP INDEX {name}") }
    }

    /// An instant in SQL.
    pub fn time(&self, at: DateTime<Utc>) -> String {
        if self.orm || self.is_mysql() {
            let local = if self.orm { at + SEOUL } else { at };
            return format!("{}'{}'", self.pick("", "timestamp ", "TIMESTAMP "), local.format("%Y-%m-%d %H:%M:%S%.6f"));
        }
        format!("{}'{}'", if self.is_postgres() { "timestamptz " } else { "" }, iso(at))
    }

    /// An instant, and so many milliseconds more as an SQL expression gives.
    pub fn time_after(&self, at: DateTime<Utc>, milliseconds: &str) -> String {
        let at = self.time(at);
        self.pick(
            format!("strftime('%Y-%m-%dT%H:%M:%fZ', {at}, (({milliseconds}) / 1000.0) || ' seconds')"),
            format!("{at} + ({milliseconds}) * interval '1 ms'"),
            format!("{at} + INTERVAL ({milliseconds}) * 1000 MICROSECOND"),
        )
    }

    /// The seconds from the database's present moment to the time in a column.
    pub fn seconds_until(&self, column: &str) -> String {
        let offset = if self.orm { SEOUL.num_seconds() } else { 0 };
        let mysql_now = if self.orm { "utc_timestamp(6)" } else { "now(6)" };
        self.pick(
            format!("unixepoch({column}, 'subsec') - unixepoch('subsec') - {offset}"),
            format!("extract(epoch FROM {column}) - extract(epoch FROM clock_timestamp()) - {offset}"),
            format!("timestampdiff(MICROSECOND, {mysql_now}, {column}) / 1e6 - {offset}"),
        )
    }

    /// Brings the planner's statistics and the files up to date, as they would be some time after a bulk load.
    pub async fn settle(&self) {
        if self.is_mysql() {
            return self.run(&format!("ANALYZE TABLE {}", self.rows("SHOW TABLES").await.join(", "))).await;
        }
        self.run(if self.is_postgres() { "VACUUM ANALYZE" } else { "ANALYZE" }).await;
        self.run(if self.is_postgres() { "CHECKPOINT" } else { "PRAGMA wal_checkpoint" }).await;
    }

    /// A statement that takes so many seconds, on a server.
    pub fn sleep(&self, seconds: f64) -> String {
        format!("SELECT {}({seconds});", if self.is_mysql() { "sleep" } else { "pg_sleep" })
    }

    /// What to select from to find the other connections to this database that meet a condition, on a server.
    pub fn connections(&self, condition: &str) -> String {
        let others = match self.is_mysql() {
            true => "information_schema.processlist WHERE db = database() AND id <> connection_id()",
            false => "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()",
        };
        format!("{others} AND {condition}")
    }

    /// Counts the statements that have this text and wait for a lock. MySQL tells only that they are under way.
    pub async fn waiting(&self, text: &str) -> u64 {
        let condition = match self.is_mysql() {
            true => format!("instr(info, '{text}')"),
            false => format!("wait_event_type = 'Lock' AND strpos(query, '{text}') > 0"),
        };
        self.count(&self.connections(&condition)).await
    }

    /// The statement that adds an event to a queue, for now or for later.
    pub fn add_event(&self, plugin: &str, queue: &str, payload: impl Display, at: Option<DateTime<Utc>>) -> String {
        let at = at.map_or("NULL".into(), |at| format!("'{}'", iso(at)));
        let values = format!("'{plugin}', '{queue}', '{payload}', {at}");
        match self.is_mysql() {
            true => format!("CALL tickhost_add_event(NULL, {values});"),
            false => {
                format!(r#"INSERT INTO {} (plugin, "trigger", payload, at) VALUES ({values});"#, self.own("event"))
            }
        }
    }

    /// The statement that sets or moves one of the timers of a plugin's trigger `timer`.
    pub fn set_timer(&self, plugin: &str, key: impl Display, at: &str, payload: impl Display) -> String {
        let values = format!("'{plugin}', 'timer', '{key}', '{at}', '{payload}'");
        let timer = self.own("timer");
        match self.is_mysql() {
            true => format!("CALL tickhost_set_timer(NULL, {values});"),
            false => format!(r#"INSERT INTO {timer} (plugin, "trigger", key, at, payload) VALUES ({values});"#),
        }
    }

    /// Makes the database run a statement after each change of a table's status, where `NEW` is the row.
    pub async fn after_status_change(&self, table: &str, statement: &str) {
        if self.is_mysql() {
            let if_changed = format!("IF NEW.status <> OLD.status THEN {statement}; END IF");
            return self.after(&format!("UPDATE ON {table}"), &if_changed).await;
        }
        self.after(&format!("UPDATE OF status ON {table}"), statement).await;
    }

    /// Makes the database run a statement for each row of a change, such as `INSERT ON t`.
    pub async fn after(&self, change: &str, statement: &str) {
        let name = format!("watch_{}", fastrand::u32(..));
        let when = format!("AFTER {change} FOR EACH ROW");
        self.run(&match self.is_postgres() {
            false => format!("CREATE TRIGGER {name} {when} BEGIN {statement}; END"),
            true => format!(
                "CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN {statement}; RETURN NULL; END $$;
                 CREATE TRIGGER {name} {when} EXECUTE FUNCTION {name}()"
            ),
        })
        .await;
    }
}

/// An instant as ISO text, to the microsecond.
pub fn iso(at: DateTime<Utc>) -> String {
    at.to_rfc3339_opts(SecondsFormat::Micros, true)
}
