//! The real binary, and a client for its API.

use std::{ops::Deref, process::Stdio, time::Duration};

use chrono::{DateTime, Utc};
use reqwest::{Client, Method};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{Database, eventually, guests};

pub const BINARY: &str = env!("CARGO_BIN_EXE_tickhost");
pub const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled");
pub const TOKEN: &str = "the-tests-token";
pub const SECRET_KEY: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

/// A `tickhost serve` process, which is killed when this is dropped.
pub struct Host {
    process: Child,
    api: Api,
    /// The host's output before it listened.
    pub printed: String,
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    /// The team whose plugins this client works on.
    pub team: String,
    pub client: Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub text: String,
    pub headers: reqwest::header::HeaderMap,
}

/// One trigger's part of the API.
#[derive(Clone)]
pub struct Trigger {
    api: Api,
    pub path: String,
}

impl Host {
    pub fn command(url: &str, flags: &[&str]) -> Command {
        // The shell becomes the host, which then gets an error from `fill_disk` rather than a signal.
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh", BINARY])
            .args(["serve", "--database", url, "--listen", "127.0.0.1:0"])
            .args(flags)
            .kill_on_drop(true)
            .stdout(Stdio::piped());
        command
            .env("TICKHOST_ADMIN_TOKEN", TOKEN)
            .env("TICKHOST_SECRET_KEY", SECRET_KEY)
            .env("TICKHOST_CACHE", CACHE)
            .env("TICKHOST_LOG", std::env::var("TICKHOST_LOG").unwrap_or("error".into()));
        command
    }

    pub async fn start(db: &Database, flags: &[&str]) -> Self {
        Self::spawn(Self::command(&db.url, flags).args(db.flags())).await
    }

    pub async fn spawn(command: &mut Command) -> Self {
        Self::try_spawn(command).await.expect("the host ended before it listened")
    }

    pub async fn try_spawn(command: &mut Command) -> Option<Self> {
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let mut printed = String::new();
        loop {
            let line = lines.next_line().await.unwrap()?;
            if let Some(url) = line.strip_prefix("Listening on ") {
                return Some(Self { process, api: Api::new(url), printed });
            }
            printed += &line;
        }
    }

    /// What a host says as it refuses to start.
    pub async fn refusal(command: &mut Command) -> Value {
        let log = tempfile::NamedTempFile::new().unwrap();
        assert!(Self::try_spawn(command.stderr(log.reopen().unwrap())).await.is_none(), "the host has started");
        std::fs::read_to_string(log).unwrap().into()
    }

    pub fn pid(&self) -> u32 {
        self.process.id().unwrap()
    }

    /// The most memory that the host has had, where the system tells.
    pub fn peak_mib(&self) -> Option<u64> {
        self.memory_mib("VmHWM:")
    }

    pub fn memory_mib(&self, field: &str) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(field))?;
        let kib: u64 = value.trim().strip_suffix(" kB")?.parse().ok()?;
        Some(kib / 1024)
    }

    pub async fn signal(&self, name: &str) {
        let sent = Command::new("sh").args(["-c", &format!("kill -{name} {}", self.pid())]).status().await.unwrap();
        assert!(sent.success());
    }

    /// Makes the host's writes to files fail, or work again.
    pub async fn fill_disk(&self, full: bool) {
        let arguments = [format!("--pid={}", self.pid()), format!("--fsize={}:", if full { "0" } else { "unlimited" })];
        assert!(Command::new("prlimit").args(arguments).status().await.unwrap().success());
    }

    /// Ends the host as `kill -9` does.
    pub async fn kill(mut self) {
        self.process.kill().await.unwrap();
    }

    pub async fn exits_cleanly(mut self) {
        assert!(tokio::time::timeout(super::PATIENCE, self.process.wait()).await.unwrap().unwrap().success());
    }
}

impl Deref for Host {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Api {
    pub fn new(url: &str) -> Self {
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = Client::builder()
            .no_proxy()
            .timeout(super::PATIENCE)
            .pool_idle_timeout(Duration::from_secs(5))
            .build()
            .unwrap();
        Self { url: url.to_owned(), token: TOKEN.to_owned(), team: "default".into(), client }
    }

    pub async fn send(&self, method: Method, path: &str, body: impl Into<reqwest::Body>) -> Reply {
        Reply::to(self.request(method, path).bearer_auth(&self.token).body(body)).await
    }

    /// A request without a token.
    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    /// A client with a new token.
    pub async fn with_token(&self, token: Value) -> Self {
        let made = self.send(Method::POST, "/v1/tokens", token.to_string()).await.expect(201);
        Self { token: made["secret"].as_str().unwrap().to_owned(), ..self.clone() }
    }

    /// Makes a team, and returns a client for its plugins.
    pub async fn new_team(&self, name: &str) -> Self {
        self.send(Method::POST, "/v1/teams", json!({ "name": name }).to_string()).await.expect(201);
        Self { team: name.to_owned(), ..self.clone() }
    }

    /// A client with a token of this role in the team.
    pub async fn member(&self, role: &str) -> Self {
        self.with_token(json!({"name": format!("{}-{role}", self.team), "role": role, "team": self.team})).await
    }

    pub async fn grant(&self, team: &str, grants: &Value) {
        let request = self.request(Method::PUT, &format!("/v1/teams/{team}/grants")).bearer_auth(&self.token);
        Reply::to(request.header("if-match", "*").json(grants)).await.expect(200);
    }

    /// Sets a plugin's settings, and grants their origins on loopback.
    pub async fn configure(&self, plugin: &str, settings: Value) -> Value {
        let path = format!("/v1/teams/{}/plugins/{plugin}/settings?approve=true&private=true", self.team);
        self.send(Method::PATCH, &path, settings.to_string()).await.expect(200)
    }

    pub async fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, "").await.expect(200)
    }

    pub async fn upload(&self, component: Vec<u8>) -> Reply {
        self.send(Method::POST, &format!("/v1/teams/{}/plugins?approve=true", self.team), component).await
    }

    pub async fn install(&self, package: &str) -> Value {
        self.upload(guests::component(package)).await.expect(201)
    }

    pub async fn plugin(&self, name: &str) -> Value {
        self.get(&format!("/v1/teams/{}/plugins/{name}", self.team)).await
    }

    /// Adds a trigger, as an admin does.
    pub async fn add_trigger(&self, plugin: &str, addition: Value) -> Trigger {
        let path = format!("/v1/teams/{}/plugins/{plugin}/triggers", self.team);
        self.send(Method::POST, &path, addition.to_string()).await.expect(201);
        self.trigger(plugin, addition["name"].as_str().unwrap())
    }

    pub async fn put_job(&self, name: &str, job: Value) -> Reply {
        self.send(Method::PUT, &format!("/v1/teams/{}/jobs/{name}", self.team), job.to_string()).await
    }

    pub async fn add_job(&self, name: &str, job: Value) -> Trigger {
        self.put_job(name, job).await.expect(201);
        self.trigger("tickhost", name)
    }

    pub fn trigger(&self, plugin: &str, trigger: &str) -> Trigger {
        Trigger { api: self.clone(), path: format!("/v1/teams/{}/plugins/{plugin}/triggers/{trigger}", self.team) }
    }

    /// The sum of the metric samples whose lines contain all of `parts`.
    pub async fn metric(&self, parts: &[&str]) -> u64 {
        let text = self.send(Method::GET, "/metrics?gauges=false", "").await.text;
        let samples =
            text.lines().filter(|line| !line.starts_with('#') && parts.iter().all(|part| line.contains(part)));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }
}

impl Reply {
    pub async fn to(request: reqwest::RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        if status >= 400 {
            assert_eq!(headers["content-type"], "application/problem+json");
        }
        Self { status, headers, text: response.text().await.unwrap() }
    }

    #[track_caller]
    pub fn expect(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    #[track_caller]
    pub fn refused(&self, status: u16, cause: &str) {
        assert_contains(&self.expect(status)["detail"], cause);
    }
}

#[track_caller]
pub fn assert_contains(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "{text} does not say {part:?}");
}

impl Trigger {
    pub async fn send(&self, method: Method, rest: &str, body: impl Into<reqwest::Body>) -> Reply {
        self.api.send(method, &format!("{}{rest}", self.path), body).await
    }

    pub async fn status(&self) -> Value {
        self.api.get(&self.path).await
    }

    pub async fn patch(&self, settings: Value) -> Value {
        self.send(Method::PATCH, "", settings.to_string()).await.expect(200)
    }

    pub async fn pause(&self, paused: bool) {
        self.patch(json!({ "paused": paused })).await;
    }

    pub async fn run_now(&self) {
        self.send(Method::POST, "/runs", "").await.expect(202);
    }

    /// Waits for a record with this outcome, and returns it.
    pub async fn await_run(&self, outcome: &str) -> Value {
        let find = async || self.runs().await.into_iter().find(|run| run["outcome"] == outcome);
        eventually(true, async || find().await.is_some()).await;
        find().await.unwrap()
    }

    pub async fn enqueue(&self, events: Value) {
        self.send(Method::POST, "/events", events.to_string()).await.expect(202);
    }

    pub async fn sign_with(&self, secret: &str) {
        self.send(Method::PUT, "/signing-secret", json!({ "secret": secret }).to_string()).await.expect(204);
    }

    pub async fn set_timer(&self, key: impl std::fmt::Display, at: DateTime<Utc>, payload: Value) {
        let timer = json!({"at": at, "payload": payload});
        self.send(Method::PUT, &format!("/timers/{key}"), timer.to_string()).await.expect(204);
    }

    pub async fn tasks(&self, state: &str) -> Vec<Value> {
        serde_json::from_value(self.api.get(&format!("{}/tasks?state={state}", self.path)).await).unwrap()
    }

    /// Waits until there are so many tasks in a state, and returns them.
    pub async fn await_tasks(&self, state: &str, count: usize) -> Vec<Value> {
        eventually(count, async || self.tasks(state).await.len()).await;
        self.tasks(state).await
    }

    /// Every run record, the oldest first.
    pub async fn runs(&self) -> Vec<Value> {
        let mut runs: Vec<Value> = Vec::new();
        loop {
            let before = runs.last().map_or(json!(i64::MAX), |run| run["id"].clone());
            let path = format!("{}/runs?limit=1000&before={before}", self.path);
            let page: Vec<Value> = serde_json::from_value(self.api.get(&path).await).unwrap();
            let last_page = page.len() < 1000;
            runs.extend(page);
            if last_page {
                return runs.into_iter().rev().collect();
            }
        }
    }

    pub async fn outcomes(&self) -> Vec<String> {
        self.runs().await.iter().map(|run| run["outcome"].as_str().unwrap().to_owned()).collect()
    }

    /// The kinds of the trigger's troubles.
    pub async fn troubles(&self) -> Vec<Value> {
        self.status().await["troubles"].as_array().unwrap().iter().map(|trouble| trouble["kind"].clone()).collect()
    }

    pub async fn await_running(&self, runs: u64) {
        eventually(runs, async || self.status().await["running"].clone()).await;
    }

    /// Waits until nothing is running or waiting to.
    pub async fn await_idle(&self) {
        let work = |status: Value| ["running", "backlog", "due-rows"].map(|count| status[count].as_u64().unwrap_or(0));
        eventually([0; 3], async || work(self.status().await)).await;
    }
}
