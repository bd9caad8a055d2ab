//! Set-ups that many tests share.

use std::ops::Deref;

use chrono::{DateTime, TimeDelta, Utc};
use clap::Parser;
use serde_json::{Value, json};
use tickhost::{Clock, Config, Server};

use crate::support::{Api, Database, Host, Peer, eventually, guests, host};

/// Flags for a short lease, so that a killed host's runs come back soon.
pub const SHORT_LEASE: &[&str] = &["--lease", "2s"];

pub async fn probe_tables(db: &Database) {
    db.run(&include_str!("../guests/probe/schema.sql").replace("SERIAL_KEY", db.serial_key())).await;
}

/// A host with the probe installed.
pub async fn probe(db: &Database, flags: &[&str]) -> Host {
    probe_tables(db).await;
    let host = Host::start(db, flags).await;
    host.install("probe").await;
    host
}

pub const SECRET: &str = "s3cret \"value\" of the team";
pub const SIGNING_SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

/// Installs the probe's variant `web`, pointed at a new peer.
pub async fn install_web(host: &Api, db: &Database) -> Peer {
    probe_tables(db).await;
    host.upload(guests::probe_variant("web")).await.expect(201);
    let peer = Peer::start().await;
    host.configure("probe", json!({"url": peer.url, "token": SECRET})).await;
    peer
}

pub async fn web(db: &Database) -> (Host, Peer) {
    let host = Host::start(db, SHORT_LEASE).await;
    let peer = install_web(&host, db).await;
    (host, peer)
}

/// A Standard Webhooks signature by [`SIGNING_SECRET`].
pub fn signature(id: &str, timestamp: &str, body: &str) -> String {
    use base64::{Engine, prelude::BASE64_STANDARD};
    let secret = BASE64_STANDARD.decode(&SIGNING_SECRET[6..]).unwrap();
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &secret);
    let tag = ring::hmac::sign(&key, format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", BASE64_STANDARD.encode(tag))
}

#[track_caller]
pub fn assert_signed(seen: &crate::support::peer::Seen) {
    let expected = signature(seen.header("webhook-id"), seen.header("webhook-timestamp"), &seen.body);
    assert_eq!(seen.header("webhook-signature"), expected);
}

/// Runs one script on a trigger that has one attempt, and returns the run's record.
pub async fn run_script(trigger: &host::Trigger, steps: Value) -> Value {
    let before = trigger.runs().await.len();
    trigger.enqueue(event("k", steps)).await;
    eventually(true, async || trigger.runs().await.len() > before).await;
    trigger.runs().await.remove(before)
}

/// A host with a shipped plugin installed on its own schema.
pub async fn shipped(db: &Database, plugin: &str) -> Host {
    db.add_schema(plugin).await;
    let host = Host::start(db, SHORT_LEASE).await;
    host.install(plugin).await;
    host
}

/// Kills the host once a tenth of the work is `done`, and starts another.
pub async fn kill_midway(host: Host, db: &Database, done: &str, total: u64) -> Host {
    eventually(true, async || db.count(done).await >= total / 10).await;
    host.kill().await;
    assert!(db.count(done).await < total, "the work was over before the kill");
    Host::start(db, SHORT_LEASE).await
}

pub async fn ledger(db: &Database) -> Vec<String> {
    db.rows("SELECT entry FROM ledger ORDER BY id").await
}

/// Waits until the ledger has exactly these entries, in this order.
#[track_caller]
pub fn await_ledger<'a>(db: &'a Database, entries: &'a [&'a str]) -> impl Future<Output = ()> {
    eventually(entries, async || ledger(db).await)
}

/// Waits until the ledger has exactly these entries, in any order. The entries are given sorted.
#[track_caller]
pub fn await_entries<'a>(db: &'a Database, entries: &'a [&'a str]) -> impl Future<Output = ()> {
    eventually(entries, async || itertools::sorted(ledger(db).await).collect::<Vec<_>>())
}

pub async fn open_gate(db: &Database, name: &str) {
    db.run(&format!("INSERT INTO gate VALUES ('{name}')")).await;
}

/// The SQL that adds an event to one of the probe's queues.
pub fn enqueue(db: &Database, trigger: &str, payload: &Value) -> String {
    db.add_event("probe", trigger, payload, None)
}

/// The SQL that sets or moves one of the probe's timers.
pub fn set_timer(db: &Database, key: &str, at: &str, steps: Value) -> String {
    db.set_timer("probe", key, at, json!({ "steps": steps }))
}

/// Waits until the one lease has been renewed to end four seconds later than it does now.
pub async fn await_renewals(db: &Database) {
    let lease = db.own("lease");
    let expiry = db.rows(&format!("SELECT expires_at FROM {lease}")).await.remove(0);
    eventually(1, async || db.count(&format!("{lease} WHERE expires_at > {expiry} + 4000000")).await).await;
}

/// The advisory lock that a host holds while it sleeps, and that enqueues share while it is awake.
pub const BELL: &str =
    "pg_locks WHERE locktype = 'advisory' AND classid = x'7469636b'::int AND objid = x'62656c6c'::int
                        AND granted AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";

/// An event for the probe.
pub fn event(key: &str, steps: Value) -> Value {
    json!({"key": key, "steps": steps})
}

/// An event that only writes an entry.
pub fn write(key: &str, entry: &str) -> Value {
    event(key, json!([{ "write": entry }]))
}

pub fn time(text: &str) -> DateTime<Utc> {
    text.parse().unwrap()
}

pub fn in_seconds(seconds: i64) -> DateTime<Utc> {
    Utc::now() + TimeDelta::seconds(seconds)
}

/// A host inside the test, on a clock that the test moves.
pub struct Simulation {
    pub clock: Clock,
    server: Server,
    api: Api,
}

impl Simulation {
    pub async fn start(db: &Database, now: DateTime<Utc>, flags: &[&str]) -> Self {
        let arguments = [
            "serve",
            "--database",
            &db.url,
            "--listen",
            "127.0.0.1:0",
            "--admin-token",
            host::TOKEN,
            "--secret-key",
            host::SECRET_KEY,
        ];
        let config = Config {
            compiler: Some(host::BINARY.into()),
            cache: Some(host::CACHE.into()),
            ..Config::parse_from(arguments.iter().chain(flags).chain(db.flags()))
        };
        let clock = Clock::manual(now);
        let server = Server::start(config, clock.clone()).await.unwrap();
        Self { api: Api::new(&format!("http://{}", server.address())), clock, server }
    }

    /// Starts a simulation with the probe installed, at the start of 2030.
    pub async fn probe(db: &Database) -> Self {
        probe_tables(db).await;
        let simulation = Self::start(db, time("2030-01-01T00:00:00Z"), &[]).await;
        simulation.install("probe").await;
        simulation
    }

    /// Moves the clock to a time of day on the first of January 2030.
    pub fn go_to(&self, time_of_day: &str) {
        self.clock.set(at(time_of_day));
    }

    /// Moves the clock, and waits until a schedule has planned and run all that is due.
    pub async fn run_until(&self, schedule: &host::Trigger, now: DateTime<Utc>) {
        self.clock.set(now);
        eventually(true, async || schedule.status().await["next"].as_str().is_none_or(|next| time(next) > now)).await;
        schedule.await_idle().await;
    }

    pub async fn stop(self) {
        drop(self.api);
        self.server.run_until(async {}).await.unwrap();
    }
}

pub fn at(time_of_day: &str) -> DateTime<Utc> {
    time(&format!("2030-01-01T{time_of_day}Z"))
}

impl Deref for Simulation {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}
