//! `tickhost run` and `tickhost task`.

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;

use super::{Page, client::Client, trigger::Name};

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
    /// List a trigger's stored tasks, the oldest first
    List {
        #[command(flatten)]
        name: Name,
        /// Such as dead or pending
        #[arg(long)]
        state: Option<String>,
        #[arg(long)]
        key: Option<String>,
        #[command(flatten)]
        page: Page,
    },
    /// Give a dead task all of its attempts again
    Retry {
        #[command(flatten)]
        name: Name,
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// Every dead task of the trigger
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Discard a dead task
    Discard {
        #[command(flatten)]
        name: Name,
        id: String,
    },
}

impl Runs {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (name, outcome, page) = match self {
            Self::Logs(options) => return options.run(client).await,
            Self::List { name, outcome, page } => (name, outcome, page),
        };
        let request = name.request(client, Method::GET, &["runs"]).query("outcome", outcome).page("before", page);
        request
            .show(&[
                "id",
                "outcome",
                "tasks",
                "succeeded",
                "scheduled-at",
                "ended-at",
                "reason",
                "failure=failures/0/message",
            ])
            .await
    }
}

impl Tasks {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = match self {
            Self::List { name, state, key, page } => name
                .request(client, Method::GET, &["tasks"])
                .query("state", state)
                .query("key", key)
                .page("after", page),
            Self::Retry { name, id: Some(id), .. } => name.request(client, Method::POST, &["tasks", &id, "retry"]),
            Self::Retry { name, id: None, .. } => name.request(client, Method::POST, &["retries"]),
            Self::Discard { name, id } => name.request(client, Method::DELETE, &["tasks", &id]),
        };
        request.show(&["id", "key", "state", "due-at", "attempts", "error"]).await
    }
}
