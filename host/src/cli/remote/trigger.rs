//! `tickhost trigger`.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::{
    Value, json,
    value::{RawValue, to_raw_value},
};

use super::{
    client::{Client, Request},
    loose_json,
};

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
        let object = |settings: Vec<(String, String)>| {
            settings.into_iter().map(|(name, value)| (name, loose_json(&value))).collect::<Value>()
        };
        let patch = |name: Name, settings| name.request(client, Method::PATCH, &[]).json(settings);
        let request = match self {
            Self::List { plugin } => {
                return client.show(&client.plugins(Method::GET, &[&plugin]).send().await?.0["triggers"], TRIGGERS);
            }
            Self::DryRun(options) => return options.run(client).await,
            Self::Show(name) => name.request(client, Method::GET, &[]),
            Self::Set { name, settings } => patch(name, object(settings)),
            Self::Pause(name) => patch(name, json!({"paused": true})),
            Self::Resume(name) => patch(name, json!({"paused": null})),
            Self::Add { name, settings, handler, source } => {
                let source = source.as_deref().map(loose_json);
                let addition =
                    json!({"name": name.trigger, "handler": handler, "source": source, "overrides": object(settings)});
                client.plugins(Method::POST, &[&name.plugin, "triggers"]).json(addition)
            }
            Self::Remove { name, discard_tasks } => {
                name.request(client, Method::DELETE, &[]).flag("discard-tasks", discard_tasks)
            }
            Self::Run(name) => name.request(client, Method::POST, &["runs"]),
            Self::Reset(name) => name.request(client, Method::POST, &["reset"]),
            Self::Backfill { name, from, to, rerun } => {
                name.request(client, Method::POST, &["backfills"]).json(json!({"from": from, "to": to, "rerun": rerun}))
            }
            Self::Send { name, file, at, idempotency_key } => {
                let request = name.request(client, Method::POST, &["events"]).query("at", at).body(super::read(&file)?);
                request.header("idempotency-key", idempotency_key.as_deref())?
            }
            Self::SetTimer { name, key, at, payload } => {
                // As raw text, the payload's numbers keep every digit.
                let timer = BTreeMap::from([("at", Some(to_raw_value(&at)?)), ("payload", payload)]);
                name.request(client, Method::PUT, &["timers", &key]).json(timer)
            }
            Self::CancelTimer { name, key } => name.request(client, Method::DELETE, &["timers", &key]),
            Self::Sign(name) => name
                .request(client, Method::PUT, &["signing-secret"])
                .json(json!({"secret": super::secret_from_input()?})),
            Self::Unsign(name) => name.request(client, Method::DELETE, &["signing-secret"]),
        };
        request.show(&[]).await
    }
}
