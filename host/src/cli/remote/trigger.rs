//! `tickhost trigger`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{Map, Value, json, value::RawValue};

use super::{
    client::{Client, Request},
    loose_json,
};
use crate::protocol::{plugin::PluginStatus, removal::Deletion, setting::SigningSecret, unchecked};

pub const TRIGGERS: &[&str] = &[
    "name",
    "kind",
    "retired",
    "policy/paused",
    "running",
    "backlog",
    "tasks/dead",
    "next",
    "trouble=troubles/0/kind",
    "missing-index",
];

#[derive(Args)]
pub struct Name {
    plugin: String,
    pub trigger: String,
}

#[derive(Subcommand)]
pub enum Command {
    /// List a plugin's triggers
    List { plugin: String },
    /// Show a trigger's settings and backlog
    Show(Name),
    /// Override settings. The value `null` removes an override
    Set {
        #[command(flatten)]
        name: Name,
        #[arg(value_name = "NAME=VALUE", required = true, value_parser = super::assignment)]
        settings: Vec<(String, String)>,
    },
    /// Start no more runs. Tasks wait
    Pause(Name),
    /// Undo `pause`
    Resume(Name),
    /// Add a trigger for a handler
    Add {
        #[command(flatten)]
        name: Name,
        #[arg(value_name = "NAME=VALUE", value_parser = super::assignment)]
        settings: Vec<(String, String)>,
        /// The declared trigger whose handler it calls
        #[arg(long)]
        handler: String,
        /// For an open handler: cron, fixed-rate, fixed-delay, timer, queue, or a deadline as JSON
        #[arg(long)]
        source: Option<String>,
    },
    /// Remove a trigger that was added or is no longer declared, with its records
    Remove {
        #[command(flatten)]
        name: Name,
        /// Even if it has tasks that have not ended
        #[arg(long)]
        discard_tasks: bool,
    },
    /// Run a handler on the live tables, roll back, and show what it would have done
    DryRun(super::dry_run::Options),
    /// Run a schedule's handler now
    Run(Name),
    /// Start a schedule from now, after it has run into the future while the clock was wrong
    Reset(Name),
    /// Run a schedule's occurrences in a past range
    Backfill {
        #[command(flatten)]
        name: Name,
        #[arg(long, value_name = "TIME")]
        from: String,
        #[arg(long, value_name = "TIME")]
        to: String,
        /// Also those that have succeeded before
        #[arg(long)]
        rerun: bool,
    },
    /// Add the events in a file, or in standard input for `-`
    Send {
        #[command(flatten)]
        name: Name,
        file: PathBuf,
        /// Deliver them then
        #[arg(long, value_name = "TIME")]
        at: Option<String>,
        /// A repeat with the same key stores nothing
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
    },
    /// Set or move a timer
    SetTimer {
        #[command(flatten)]
        name: Name,
        key: String,
        at: String,
        #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.to_owned()))]
        payload: Option<Box<RawValue>>,
    },
    /// Cancel a timer
    CancelTimer {
        #[command(flatten)]
        name: Name,
        key: String,
    },
    /// Set a queue's or outbox's signing secret, from standard input
    Sign(Name),
    /// Take a signing secret away
    Unsign(Name),
}

impl Name {
    pub fn request<'a>(&self, client: &'a Client, method: Method, rest: &[&str]) -> Request<'a> {
        client.plugins(method, &[&[self.plugin.as_str(), "triggers", &self.trigger], rest].concat())
    }
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<()> {
        let patch = |name: Name, patch: Value| name.request(client, Method::PATCH, &[]).json(patch);
        let request = match self {
            Self::List { plugin } => {
                let status: PluginStatus = client.plugins(Method::GET, &[&plugin]).read().await?;
                return client.show(&status.triggers, TRIGGERS);
            }
            Self::DryRun(options) => return options.run(client).await,
            Self::Show(name) => name.request(client, Method::GET, &[]),
            Self::Set { name, settings } => patch(name, Value::Object(overrides(settings))),
            Self::Pause(name) => patch(name, json!({"paused": true})),
            Self::Resume(name) => patch(name, json!({"paused": null})),
            Self::Add { name, settings, handler, source } => {
                let source = source.as_deref().map(loose_json);
                let addition =
                    unchecked::Addition { name: name.trigger, handler, source, overrides: overrides(settings) };
                client.plugins(Method::POST, &[&name.plugin, "triggers"]).json(addition)
            }
            Self::Remove { name, discard_tasks } => {
                name.request(client, Method::DELETE, &[]).query(Deletion { discard_tasks })
            }
            Self::Run(name) => name.request(client, Method::POST, &["runs"]),
            Self::Reset(name) => name.request(client, Method::POST, &["reset"]),
            Self::Backfill { name, from, to, rerun } => {
                name.request(client, Method::POST, &["backfills"]).json(unchecked::Backfill { from, to, rerun })
            }
            Self::Send { name, file, at, idempotency_key } => {
                let events = super::read(&file)?;
                let request = name.request(client, Method::POST, &["events"]).parameter("at", at).body(events);
                request.header("idempotency-key", idempotency_key.as_deref())?
            }
            Self::SetTimer { name, key, at, payload } => {
                name.request(client, Method::PUT, &["timers", &key]).json(unchecked::Timer { at, payload })
            }
            Self::CancelTimer { name, key } => name.request(client, Method::DELETE, &["timers", &key]),
            Self::Sign(name) => {
                let secret = super::secret_from_input()?;
                name.request(client, Method::PUT, &["signing-secret"]).json(SigningSecret { secret })
            }
            Self::Unsign(name) => name.request(client, Method::DELETE, &["signing-secret"]),
        };
        request.show(&[]).await
    }
}

/// The JSON object that `NAME=VALUE` arguments stand for.
pub fn overrides(settings: Vec<(String, String)>) -> Map<String, Value> {
    settings.into_iter().map(|(name, value)| (name, loose_json(&value))).collect()
}
