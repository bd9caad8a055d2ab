//! Three hosts on a database server, each behind a proxy, or one host on SQLite.

use std::{
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use serde_json::json;
use tempfile::NamedTempFile;
use tokio::sync::Mutex;

use crate::support::{Api, Database, Host, Kind, PATIENCE, Peer, Proxy, Server, Setup};

/// The hosts and the database of one run of the harness. Clones share all of them.
#[derive(Clone)]
pub struct Cluster {
    pub places: Vec<Arc<Mutex<Place>>>,
    /// How to reach the host that was started last in each place.
    pub apis: Vec<Arc<parking_lot::Mutex<Api>>>,
    /// The application's own connections, which pass no proxy.
    pub db: Database,
    pub receiver: Arc<Peer>,
    /// When the plugin had been installed, in microseconds. The schedules had started by then.
    pub installed_at: u64,
    /// The database's server, if faults may strike it.
    pub server: Option<Arc<Mutex<Server>>>,
    /// Whether a fault has struck the server itself.
    pub has_had_outage: Arc<AtomicBool>,
}

/// Where one host after another runs.
pub struct Place {
    pub host: Option<Host>,
    pub proxy: Option<Proxy>,
    url: String,
    flags: &'static [&'static str],
    /// How far the host's clock is off, for libfaketime.
    clock: Option<NamedTempFile>,
    api: Arc<parking_lot::Mutex<Api>>,
}

impl Cluster {
    pub async fn on_own_server(kind: Kind, setup: Setup, flags: &'static [&'static str]) -> Self {
        let (server, db) = Server::start_own(kind, setup, &[]).await;
        Self { server: Some(Arc::new(server.into())), ..Self::start(db, flags).await }
    }

    pub async fn start(db: Database, flags: &'static [&'static str]) -> Self {
        let hosts = if db.is_shared() { 3 } else { 1 };
        let key = db.serial_key();
        let now = db.pick(
            "round(unixepoch('subsec') * 1000)",
            "floor(extract(epoch FROM clock_timestamp()) * 1000)",
            "floor(unix_timestamp(now(6)) * 1000)",
        );
        let drafts = if db.is_mysql() { "(kind, n)" } else { "(n) WHERE kind = 'draft'" };
        db.run(&format!(
            "CREATE TABLE effect (id {key}, kind varchar(20), n bigint, due_ms bigint, at_ms bigint DEFAULT ({now}));
             CREATE TABLE reminder (n bigint PRIMARY KEY, due_at timestamptz);
             CREATE INDEX reminder_by_due ON reminder (due_at);
             CREATE INDEX drafts ON effect {drafts};
             CREATE TABLE ran_before_move (n bigint);
             CREATE TABLE tally (n bigint PRIMARY KEY, total bigint DEFAULT 0);
             CREATE TABLE accepted (n bigint PRIMARY KEY);
             CREATE TABLE sent (round bigint PRIMARY KEY)"
        ))
        .await;

        let mut places = Vec::new();
        let mut apis = Vec::new();
        for _ in 0..hosts {
            let proxy = if db.is_shared() { Some(Proxy::start(&db.url).await) } else { None };
            let url = proxy.as_ref().map_or(&db.url, |proxy| &proxy.url).clone();
            let mut place = Place { host: None, proxy, url, flags, clock: None, api: Arc::new(Api::new("").into()) };
            place.start().await;
            apis.push(Arc::clone(&place.api));
            places.push(Arc::new(place.into()));
        }
        let receiver = Peer::start().await;
        let api = apis[0].lock().clone();
        api.install("ledger").await;
        api.configure("ledger", json!({ "url": receiver.url })).await;
        Self {
            places,
            apis,
            db,
            receiver: receiver.into(),
            installed_at: chrono::Utc::now().timestamp_micros() as u64,
            server: None,
            has_had_outage: Arc::default(),
        }
    }

    /// Runs SQL for the application.
    pub async fn insist(&self, sql: &str) -> Vec<String> {
        let rows = self.through_outages(|| self.db.try_rows(sql)).await;
        rows.unwrap_or_else(|error| panic!("the application has got an error: {error}: {sql}"))
    }

    /// Commits a transaction of the application's. Its first statement must refuse a repeat.
    pub async fn commit_once(&self, sql: &str) {
        self.try_commit_once(sql).await.unwrap_or_else(|error| panic!("the application has got an error: {error}"));
    }

    pub async fn try_commit_once(&self, sql: &str) -> sqlx::Result<()> {
        match self.through_outages(|| self.db.try_transaction(sql)).await {
            // An earlier attempt has committed after all.
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() && self.is_excused() => Ok(()),
            ended => ended,
        }
    }

    /// Tries again while the server is away or read-only. Any other error, such as a deadlock, is of a host's making.
    async fn through_outages<T, F: Future<Output = sqlx::Result<T>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> sqlx::Result<T> {
        let began = Instant::now();
        loop {
            match attempt().await {
                Err(error) if is_outage(&error) && self.is_excused() && began.elapsed() < PATIENCE => {}
                ended => return ended,
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    fn is_excused(&self) -> bool {
        self.has_had_outage.load(Ordering::Relaxed)
    }
}

fn is_outage(error: &sqlx::Error) -> bool {
    let Some(code) = error.as_database_error().and_then(|error| error.code()) else { return true };
    let is_shutdown = code.starts_with("57P") || ["08S01", "70100"].contains(&&*code);
    is_shutdown || error.to_string().contains("read-only")
}

impl Place {
    pub fn host(&self) -> &Host {
        self.host.as_ref().unwrap()
    }

    /// Starts a host. One that cannot reach its database does not start, so this tries again as a supervisor would.
    pub async fn start(&mut self) {
        let mut command = Host::command(&self.url, self.flags);
        if std::env::var_os("TICKHOST_LOG").is_none() {
            command.stderr(Stdio::null());
        }
        if let Some(clock) = &self.clock {
            let library = std::process::Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]).output();
            command
                .env("LD_PRELOAD", String::from_utf8(library.expect("faketime is installed").stdout).unwrap().trim())
                .env("FAKETIME_TIMESTAMP_FILE", clock.path())
                .envs([("FAKETIME_CACHE_DURATION", "1"), ("FAKETIME_DONT_FAKE_MONOTONIC", "1")]);
        }
        let began = Instant::now();
        while self.host.is_none() {
            assert!(began.elapsed() < PATIENCE, "no host starts: TICKHOST_LOG=warn shows why");
            self.host = Host::try_spawn(&mut command).await;
        }
        *self.api.lock() = Api::clone(self.host());
    }

    /// Makes the host's clock so many minutes fast: the first time from its start, and then by a step.
    pub async fn set_clock(&mut self, minutes: i64) {
        let is_first = self.clock.is_none();
        let clock = self.clock.get_or_insert_with(|| NamedTempFile::new().unwrap());
        std::fs::write(clock, format!("{minutes:+}m")).unwrap();
        if is_first {
            self.host.take().unwrap().kill().await;
            self.start().await;
            let reply = self.host().send(reqwest::Method::GET, "/healthz", "").await;
            let date = chrono::DateTime::parse_from_rfc2822(reply.headers["date"].to_str().unwrap()).unwrap();
            assert!(
                ((date.to_utc() - chrono::Utc::now()).num_seconds() - minutes * 60).abs() < 60,
                "the clock is not off"
            );
        }
    }
}
