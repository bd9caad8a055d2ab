//! `tickhost run` and `tickhost task`.

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;

use super::{
    Page,
    client::{Client, Request},
    trigger::Name,
};
use crate::protocol::task::{Dead, TaskPage};

const RUNS: &[&str] =
    &["id", "outcome", "tasks", "succeeded", "scheduled-at", "ended-at", "reason", "failure=failures/0/message"];
const TASKS: &[&str] = &["id", "key", "state", "due-at", "attempts", "error"];

#[derive(Subcommand)]
pub enum Runs {
    /// Show a plugin's last runs with their logs
    Logs(super::logs::Options),
    /// List a trigger's runs, skips and cancellations, the newest first
    List {
        #[command(flatten)]
        name: Name,
        /// Such as failed or skipped
        #[arg(long)]
        outcome: Option<String>,
        #[command(flatten)]
        page: Page,
    },
}

#[derive(Subcommand)]
pub enum Tasks {
    /// Tell what stands and what has happened for one key
    Find(super::find::Options),
    /// List a trigger's stored tasks, the oldest first
    List {
        #[command(flatten)]
        name: Name,
        /// Such as dead or pending
        #[arg(long)]
        state: Option<String>,
        #[arg(long)]
        key: Option<String>,
        /// A part of the error's text
        #[arg(long, value_name = "TEXT")]
        error: Option<String>,
        #[command(flatten)]
        page: Page,
    },
    /// Give a task that is dead or waits for a retry, or some dead ones, all of their attempts again
    Retry(Failing),
    /// Discard a task that is dead or waits for a retry, or some dead ones
    Discard(Failing),
}

#[derive(Args)]
pub struct Failing {
    #[command(flatten)]
    name: Name,
    #[arg(required_unless_present_any = ["all", "key", "error"], conflicts_with_all = ["all", "key", "error"])]
    id: Option<String>,
    /// Every dead task of the trigger
    #[arg(long)]
    all: bool,
    /// The dead tasks that have this key
    #[arg(long)]
    key: Option<String>,
    /// The dead tasks whose error has this text
    #[arg(long, value_name = "TEXT")]
    error: Option<String>,
}

impl Failing {
    /// A request about the dead tasks that the options choose.
    fn filtered<'a>(self, client: &'a Client, path: &str) -> Request<'a> {
        self.name.request(client, Method::POST, &[path]).query(Dead { key: self.key, error: self.error })
    }
}

impl Runs {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (name, outcome, page) = match self {
            Self::Logs(options) => return options.run(client).await,
            Self::List { name, outcome, page } => (name, outcome, page),
        };
        let request = name.request(client, Method::GET, &["runs"]).parameter("outcome", outcome).page("before", page);
        request.show(RUNS).await
    }
}

impl Tasks {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = match self {
            Self::Find(options) => return options.run(client).await,
            Self::List { name, state, key, error, page } => {
                let query = TaskPage { key, error, state: None, after: None, limit: None };
                let request = name.request(client, Method::GET, &["tasks"]).query(query);
                request.parameter("state", state).page("after", page)
            }
            Self::Retry(Failing { name, id: Some(id), .. }) => {
                name.request(client, Method::POST, &["tasks", &id, "retry"])
            }
            Self::Retry(dead) => dead.filtered(client, "retries"),
            Self::Discard(Failing { name, id: Some(id), .. }) => name.request(client, Method::DELETE, &["tasks", &id]),
            Self::Discard(dead) => dead.filtered(client, "discards"),
        };
        request.show(TASKS).await
    }
}
