//! What differs from server to server, and the settings of the host's sessions.

use std::time::Duration;

use sqlx::{ConnectOptions, Connection, MySqlConnection, mysql::MySqlConnectOptions};

use super::{ENGINE, error};
use crate::{
    config::Limits,
    db::{OpenError, reply::answered},
    domain::{invalid, require},
};

/// The application's triggers and routines keep the mode that they were created with. Strictness makes a value
/// that does not fit an error, and [`super::text`] relies on backslash escapes.
const SQL_MODE: &str =
    "STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO,PIPES_AS_CONCAT";

#[derive(Clone, Copy)]
pub struct Server {
    pub is_mariadb: bool,
    /// The longest statement that it takes.
    pub max_packet: usize,
    /// A lock time-out rolls back the whole transaction, and not only its statement.
    rolls_back_on_timeout: bool,
}

impl Server {
    /// Connects once, and refuses a server that does not suit.
    pub async fn examine(address: &MySqlConnectOptions) -> Result<Self, OpenError> {
        let mut conn = connect(address).await?;
        let ask = sqlx::query_as(
            "SELECT CAST(version() AS CHAR), CAST(@@max_allowed_packet AS SIGNED),
                    CAST(@@log_bin AND @@binlog_format = 'STATEMENT' AS SIGNED),
                    CAST(@@innodb_rollback_on_timeout AS SIGNED)",
        );
        let (version, max_packet, logs_statements, rolls_back): (String, i64, i64, i64) =
            answered(async { ask.fetch_one(&mut conn).await.map_err(error::sort) }).await?;
        let _ = conn.close().await;

        let is_mariadb = version.contains("MariaDB");
        let numbers: Vec<u32> = version.split(['.', '-']).map_while(|part| part.parse().ok()).collect();
        let oldest = if is_mariadb { [10, 11, 0] } else { [8, 0, 21] };
        require!(numbers[..] >= oldest[..], "MySQL 8.0.21 or MariaDB 10.11, or a later one, is needed");
        require!(
            logs_statements == 0,
            "its binlog_format is STATEMENT, which cannot log the host's transactions: make that ROW or MIXED"
        );
        Ok(Self { is_mariadb, max_packet: max_packet as usize, rolls_back_on_timeout: rolls_back != 0 })
    }

    /// The SQL that each new connection runs. The zone stays the server's, as it is for the application's defaults.
    pub fn setup(self, limits: &Limits) -> String {
        // Past these limits, a long list of keys would be looked for by a scan, which meets others' locks.
        let long_lists = match self.is_mariadb {
            true => "in_predicate_conversion_threshold = 0",
            false => "range_optimizer_max_mem_size = 0",
        };
        format!(
            "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;
             SET NAMES utf8mb4 COLLATE utf8mb4_bin;
             SET sql_mode = '{SQL_MODE}', autocommit = 1, completion_type = 'NO_CHAIN', sql_auto_is_null = 0,
                 sql_safe_updates = 0, sql_select_limit = 18446744073709551615, group_concat_max_len = 16777216,
                 lock_wait_timeout = 1, innodb_lock_wait_timeout = 1, net_read_timeout = 10, net_write_timeout = 10,
                 {long_lists}, {}",
            self.time_limit(limits.read_time.duration())
        )
    }

    /// The shortest wait for a lock that a session can ask for.
    pub fn least_lock_seconds(self) -> u32 {
        if self.is_mariadb { 0 } else { 1 }
    }

    /// With no wait at all, MariaDB fails a statement that skips a locked row.
    pub fn adapt(self, statement: String) -> String {
        let skips = || statement.starts_with("SELECT") && statement.contains("FOR UPDATE SKIP LOCKED");
        match self.is_mariadb && (statement.ends_with(" SKIP LOCKED") || skips()) {
            true => format!("SET STATEMENT innodb_lock_wait_timeout = 1 FOR {statement}"),
            false => statement,
        }
    }

    /// Whether a statement has met a lock, and may be sent again in the same transaction.
    pub fn has_met_lock(self, error: &sqlx::Error) -> bool {
        match error::number(error) {
            Some(error::NO_WAIT) => true,
            Some(error::LOCK_TIMEOUT | error::NO_ID) => !self.rolls_back_on_timeout,
            _ => false,
        }
    }

    /// The setting that limits each statement. MySQL's holds only for `SELECT`.
    pub fn time_limit(self, time: Duration) -> String {
        match self.is_mariadb {
            true => format!("max_statement_time = {}", time.as_secs_f64()),
            false => format!("max_execution_time = {}", time.as_millis()),
        }
    }
}

async fn connect(address: &MySqlConnectOptions) -> Result<MySqlConnection, OpenError> {
    match answered(async { address.connect().await.map_err(error::sort) }).await {
        Err(denial) if error::is_denial(&denial) => {
            let [database, user] = [address.get_database().unwrap_or_default(), address.get_username()];
            let [database, user] = [database, user].map(|name| ENGINE.syntax.quote(name));
            Err(invalid!("{denial}. If that database exists: GRANT CREATE ROUTINE ON {database}.* TO {user};").into())
        }
        connected => Ok(connected?),
    }
}
