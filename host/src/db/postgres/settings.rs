//! What the host sets on its connections. All else is as the server gives it to any client of the
//! host's role, so that the application's defaults, SQL triggers and functions behave as they do for it.

use std::time::Duration;

use super::url::Address;
use crate::{
    config::Limits,
    db::{Purpose, sql::Target},
};

/// Makes the server end a statement whose client has gone. Not every platform's server can.
pub const WATCH_CLIENT: &str = "client_connection_check_interval = '100ms'";
/// The time limit for a claim's statements, and for the pauses in the host's own transactions.
const OWN_TIME: Duration = Duration::from_secs(5);
/// How long the host waits for any lock that the application may hold. The application looks for a
/// deadlock only after a second, and by then the host has rolled back.
pub const GIVING_WAY: Duration = Duration::from_millis(100);
/// Extra time for the commit, and for the host's own time-out to come before the watchdog's.
const GRACE: Duration = Duration::from_secs(3);
/// PostgreSQL keeps 63 bytes of an `application_name`, and the host's own part must fit.
const MAX_NAME_BYTES: usize = 32;

pub struct Settings {
    limits: Limits,
    /// What the URL puts before the host's own `application_name`.
    name: String,
    /// The SQL of the search path that the host starts from.
    search_path: String,
    can_watch_client: bool,
}

/// The settings that depend on whose tables a statement uses.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Tuning {
    pub lock_timeout: Duration,
    /// The planner is kept to indexes, whatever its statistics say of queues that fill and drain.
    steers_planner: bool,
}

impl Settings {
    pub fn new(address: &Address, limits: Limits, can_watch_client: bool) -> Self {
        let name = address.application_name.as_deref().map(|name| crate::domain::excerpt(name, MAX_NAME_BYTES) + " ");
        let schema = address.schema.as_deref().map(|schema| format!("quote_ident({})", literal(schema)));
        Self {
            limits,
            name: name.unwrap_or_default(),
            search_path: schema.unwrap_or_else(|| "current_setting('search_path')".into()),
            can_watch_client,
        }
    }

    /// The SQL of the settings for every statement. They are `local` to a transaction where a pooler could leak them.
    pub fn common(&self, local: bool) -> String {
        let read_time = self.limits.read_time.duration();
        let mut settings = vec![
            // A table that a migration has locked must hold up no other's work.
            format!("lock_timeout = {}", GIVING_WAY.as_millis()),
            format!("statement_timeout = {}", read_time.as_millis()),
            format!("application_name = {}", self.label(read_time)),
            // A serializable read could make one of the application's transactions fail.
            "default_transaction_isolation = 'read committed'".to_owned(),
            "jit = off".to_owned(),
        ];
        settings.extend(self.can_watch_client.then(|| WATCH_CLIENT.to_owned()));
        let scope = if local { "LOCAL" } else { "SESSION" };
        let settings: String = settings.iter().map(|setting| format!("SET {scope} {setting};")).collect();

        // What the host has acknowledged must outlive a crash. And no unqualified name in the
        // application's code may find one of the host's tables.
        format!(
            r#"{settings}
            SELECT set_config('synchronous_commit',
                              replace(current_setting('synchronous_commit'), 'off', 'local'), {local}),
                   set_config('search_path', array_to_string(ARRAY(
                       SELECT part FROM unnest(string_to_array({path}, ',')) AS part
                       WHERE replace(lower(btrim(part, ' "')), '$user', current_user) <> 'tickhost'), ','), {local});"#,
            path = self.search_path,
        )
    }

    /// How long a statement outside any transaction may take.
    pub fn read_time(&self) -> Duration {
        self.limits.read_time.duration()
    }

    /// How long each statement of a transaction may take.
    pub fn statement_time(&self, purpose: Purpose) -> Duration {
        match purpose {
            Purpose::Run | Purpose::Standalone => super::ENGINE.transaction_time(&self.limits),
            Purpose::Claim => OWN_TIME,
            Purpose::Intake | Purpose::Bookkeeping => self.limits.read_time.duration(),
            Purpose::Migration => crate::db::migration::TIME_LIMIT,
        }
    }

    /// The time limits of a transaction that is beginning.
    pub fn time_limits(&self, purpose: Purpose) -> String {
        let statement_time = self.statement_time(purpose);
        let whole_time =
            if matches!(purpose, Purpose::Run | Purpose::Claim) { statement_time } else { statement_time * 2 };
        let idle_time = self.statement_time(Purpose::Run).max(OWN_TIME);
        format!(
            "{} SET LOCAL idle_in_transaction_session_timeout = {};",
            self.limit_statements("LOCAL", statement_time, whole_time),
            idle_time.as_millis()
        )
    }

    /// Limits each statement from here on, and tells the watchdog how long the whole transaction may last.
    pub fn limit_statements(&self, scope: &str, each: Duration, whole: Duration) -> String {
        format!(
            "SET {scope} statement_timeout = {}; SET {scope} application_name = {};",
            each.as_millis(),
            self.label(whole)
        )
    }

    /// The `application_name` of a transaction that may last for `limit`. `watchdog.rs` reads it.
    fn label(&self, limit: Duration) -> String {
        literal(&format!("{}tickhost ({} ms)", self.name, (limit + GRACE).as_millis()))
    }
}

impl Tuning {
    pub fn of(purpose: Purpose, target: Target) -> Self {
        let lock_timeout = match (purpose, target) {
            // These wait only for other hosts, which take turns on some rows of the host's own tables.
            (Purpose::Claim, Target::Host) => Duration::from_secs(1),
            (Purpose::Bookkeeping, Target::Host) => Duration::from_secs(10),
            _ => GIVING_WAY,
        };
        Self { lock_timeout, steers_planner: target != Target::Application && purpose != Purpose::Migration }
    }

    /// The SQL that changes a transaction's settings to these.
    pub fn change_from(self, before: Option<Self>, purpose: Purpose) -> String {
        let mut sql = String::new();
        if before.is_none_or(|before| before.lock_timeout != self.lock_timeout) {
            sql += &format!("SET LOCAL lock_timeout = {};", self.lock_timeout.as_millis());
        }
        if before.is_none_or(|before| before.steers_planner != self.steers_planner) {
            // A claim reads the head of an index. The planner would rather sort the whole backlog for each batch.
            let for_claims: &[_] = if purpose == Purpose::Claim { &["enable_sort", "enable_bitmapscan"] } else { &[] };
            let value = if self.steers_planner { "off" } else { "DEFAULT" };
            for name in ["enable_seqscan", "jit"].iter().chain(for_claims) {
                sql += &format!("SET LOCAL {name} TO {value};");
            }
        }
        sql
    }
}

/// Text as SQL, whatever `standard_conforming_strings` is.
pub fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', r"\\").replace('\'', "''"))
}
