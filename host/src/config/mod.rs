//! The host's settings.

mod limits;

use std::{net::SocketAddr, path::PathBuf};

pub use self::limits::{Limits, Size};
use crate::domain::{
    Invalid,
    access::vault::Vault,
    data::time_format,
    require,
    time::{Period, Timestamp, zone::Zone},
    trigger::Trigger,
};

/// Where the database is, and how to read it.
#[derive(Debug, Clone, clap::Args)]
pub struct DatabaseOptions {
    /// The application's database: sqlite://FILE, or postgres:// or mysql:// and then USER:PASSWORD@HOST/NAME
    #[arg(
        long = "database",
        env = "TICKHOST_DATABASE",
        value_name = "URL",
        default_value = "sqlite://tickhost.db",
        hide_env_values = true
    )]
    pub url: String,

    /// The zone in which the application writes times that have no zone, such as Asia/Seoul
    #[arg(long, env = "TICKHOST_COLUMN_ZONE", value_name = "ZONE", value_parser = time_format::column_zone)]
    pub column_zone: Option<Zone>,
}

/// What `tickhost serve` takes.
#[derive(Debug, Clone, clap::Parser)]
pub struct Config {
    #[command(flatten)]
    pub database: DatabaseOptions,

    /// Let plugins run on tables whose row-level security may hide rows from the host
    #[arg(long, env = "TICKHOST_ACCEPT_ROW_SECURITY")]
    pub accept_row_security: bool,

    /// Accept and run jobs that are an SQL statement. They can do all that the host's database role can
    #[arg(long, env = "TICKHOST_SQL_JOBS")]
    pub sql_jobs: bool,

    /// Write as on a database without RETURNING. The tests use this to check that way on one that has it
    #[arg(long, hide = true)]
    pub lock_first: bool,

    /// Create or migrate the host's tables even if a publication would publish them
    #[arg(long, env = "TICKHOST_ACCEPT_PUBLICATION")]
    pub accept_publication: bool,

    /// Serve the API and the console, but start no run and send nothing, as for a restored copy
    #[arg(long, env = "TICKHOST_PAUSED")]
    pub paused: bool,

    /// The address of the HTTP API
    #[arg(long, env = "TICKHOST_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7470")]
    pub listen: SocketAddr,

    /// The admin token. Without it, the first start makes one
    #[arg(long, env = "TICKHOST_ADMIN_TOKEN", value_name = "TOKEN", hide_env_values = true, value_parser = token)]
    pub admin_token: Option<String>,

    /// Where the first start writes the admin token that it has made, unless it can show it on a terminal
    #[arg(long, env = "TICKHOST_NEW_TOKEN_FILE", value_name = "FILE", default_value = "tickhost-admin-token")]
    pub new_token_file: PathBuf,

    /// The key that encrypts plugins' secrets: 64 hexadecimal digits. Older keys may follow, after commas
    #[arg(long, env = "TICKHOST_SECRET_KEY", value_name = "KEY", hide_env_values = true)]
    pub secret_key: Option<Hidden>,

    /// The most runs at once on this host, beside a reserve of half as many for triggers that have none
    #[arg(
        long,
        env = "TICKHOST_WORKERS",
        value_name = "N",
        default_value_t = 8,
        value_parser = clap::value_parser!(u32).range(1..=256)
    )]
    pub workers: u32,

    /// Where compiled plugins are kept. Only this user may be able to write there [default: ~/.cache/tickhost]
    #[arg(long, env = "TICKHOST_CACHE", value_name = "FOLDER")]
    pub cache: Option<PathBuf>,

    /// How long after a host stops answering its runs go to another
    #[arg(
        long,
        env = "TICKHOST_LEASE",
        value_name = "DURATION",
        default_value = "15s",
        value_parser = at_least::<1000>
    )]
    pub lease: Period,

    /// How often deadline triggers look for new rows
    #[arg(
        long,
        env = "TICKHOST_LOOK_EVERY",
        value_name = "DURATION",
        default_value = "1s",
        value_parser = at_least::<10>
    )]
    pub look_every: Period,

    /// How long a shutdown waits for runs before it rolls them back
    #[arg(long, env = "TICKHOST_DRAIN", value_name = "DURATION", default_value = "20s", value_parser = at_least::<0>)]
    pub drain: Period,

    /// How long run records and their logs are kept
    #[arg(
        long,
        env = "TICKHOST_KEEP_FOR",
        value_name = "DURATION",
        default_value = "90d",
        value_parser = at_least::<1000>
    )]
    pub keep_for: Period,

    /// The most records that a trigger keeps of each outcome
    #[arg(
        long,
        env = "TICKHOST_KEEP_RUNS",
        value_name = "N",
        default_value_t = 10_000,
        value_parser = clap::value_parser!(u32).range(1..)
    )]
    pub keep_runs: u32,

    /// How the log on standard error is written
    #[arg(long, env = "TICKHOST_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,

    #[command(flatten)]
    pub limits: Limits,

    /// The `tickhost` binary that compiles uploads, if it is not the running program.
    #[arg(skip)]
    pub compiler: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// A secret argument. It is checked after parsing, because clap would show it in an error message.
#[derive(Clone)]
pub struct Hidden(String);

impl From<String> for Hidden {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::fmt::Debug for Hidden {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

impl Config {
    pub(crate) fn vault(&self) -> Result<Vault, Invalid> {
        match &self.secret_key {
            Some(Hidden(keys)) => keys.parse(),
            None => Ok(Vault::default()),
        }
    }

    /// Whether this host takes a trigger's tasks. It leaves the others to hosts that do.
    pub(crate) fn runs(&self, trigger: &Trigger) -> bool {
        self.sql_jobs || trigger.job().is_none()
    }

    pub(crate) fn cache_folder(&self) -> Option<PathBuf> {
        if let Some(folder) = &self.cache {
            return Some(folder.clone());
        }
        let user_cache = match std::env::var_os("XDG_CACHE_HOME") {
            Some(folder) => PathBuf::from(folder),
            None => std::env::home_dir()?.join(".cache"),
        };
        Some(user_cache.join("tickhost"))
    }

    /// The number of extra workers that only a trigger with no run may take, so that other triggers' slow runs
    /// cannot make it late.
    pub(crate) fn reserve(&self) -> u32 {
        self.workers.div_ceil(2)
    }

    /// How far ahead a deadline's rows need to be known: a little past the next poll.
    pub(crate) fn horizon(&self, now: Timestamp) -> Timestamp {
        now + self.look_every.delta() * 2
    }
}

fn at_least<const MILLIS: i64>(text: &str) -> Result<Period, Invalid> {
    let period: Period = text.parse()?;
    let least = Period::millis(MILLIS);
    require!(period >= least, "it must be {least} or more");
    Ok(period)
}

fn token(text: &str) -> Result<String, Invalid> {
    let text = text.trim();
    let is_printable = text.bytes().all(|byte| byte.is_ascii_graphic());
    require!(!text.is_empty() && is_printable, "a token is printable ASCII without spaces");
    Ok(text.to_owned())
}
