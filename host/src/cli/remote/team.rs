//! The admin's commands: `tickhost team`, `token`, `time-column` and `audit`.

use anyhow::{Context, Result};
use chrono::Utc;
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::json;

use super::{Page, client::Client};
use crate::domain::{grant::Grants, manifest::Access, origin::Origin, time::Period};

#[derive(Subcommand)]
pub enum Teams {
    /// List the teams
    List(Page),
    /// Make a team, with no grants
    Create { name: String },
    /// Delete a team that has no plugins, and its tokens
    Delete { name: String },
    /// Show a team's grants
    Grants { name: String },
    /// Add to a team's grants
    Grant(Reach),
    /// Take from a team's grants, at once. A table with no access named goes whole
    Revoke(Reach),
}

#[derive(Args)]
pub struct Reach {
    name: String,
    #[arg(long)]
    table: Option<String>,
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "table")]
    read: Vec<String>,
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "table")]
    insert: Vec<String>,
    #[arg(long, value_name = "COLUMNS", value_delimiter = ',', requires = "table")]
    update: Vec<String>,
    #[arg(long, requires = "table")]
    delete: bool,
    #[arg(long)]
    function: Vec<String>,
    #[arg(long)]
    origin: Vec<Origin>,
    /// An origin that may be at a private or loopback address
    #[arg(long, value_name = "ORIGIN")]
    private_origin: Vec<Origin>,
}

#[derive(Subcommand)]
pub enum Tokens {
    /// List the tokens
    List(Page),
    /// Make a token, and show its secret this once
    Create {
        name: String,
        /// admin, or for the team: developer, viewer or intake
        #[arg(long)]
        role: String,
        /// For intake
        #[arg(long)]
        plugin: Option<String>,
        /// For intake
        #[arg(long)]
        trigger: Option<String>,
        /// Such as 90d [default: never]
        #[arg(long, value_name = "DURATION")]
        expires_in: Option<Period>,
    },
    /// Revoke a token, at once
    Revoke { name: String },
}

#[derive(Subcommand)]
pub enum TimeColumns {
    /// List the columns that have a format
    List,
    /// Give a column a zone, or on SQLite a unit: seconds, milliseconds or microseconds
    Set { table: String, column: String, format: String },
    /// Take a column's format away
    Remove { table: String, column: String },
}

#[derive(Args)]
pub struct Audit {
    /// As an admin, every entry rather than the team's
    #[arg(long)]
    all: bool,
    /// A token's name
    #[arg(long)]
    actor: Option<String>,
    /// Such as plugin.activate
    #[arg(long)]
    action: Option<String>,
    #[command(flatten)]
    page: Page,
}

impl Teams {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = match self {
            Self::List(page) => client.request(Method::GET, &["teams"]).page("after", page),
            Self::Create { name } => client.request(Method::POST, &["teams"]).json(json!({ "name": name })),
            Self::Delete { name } => client.request(Method::DELETE, &["teams", &name]),
            Self::Grants { name } => client.request(Method::GET, &["teams", &name, "grants"]),
            Self::Grant(reach) => return reach.edit(client, true).await,
            Self::Revoke(reach) => return reach.edit(client, false).await,
        };
        request.show(&["name"]).await
    }
}

impl Reach {
    async fn edit(self, client: &Client, adds: bool) -> Result<()> {
        let columns = [(Access::Read, self.read), (Access::Insert, self.insert), (Access::Update, self.update)];
        let accesses = columns
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .chain(self.delete.then(|| (Access::Delete, Vec::new())));
        let named = Grants {
            tables: self
                .table
                .map(|table| (table, accesses.map(|(access, names)| (access, names.into_iter().collect())).collect()))
                .into_iter()
                .collect(),
            functions: self.function.into_iter().collect(),
            origins: self.origin.into_iter().collect(),
            private_origins: self.private_origin.into_iter().collect(),
        };
        let path = ["teams", &self.name, "grants"];
        let (before, headers) = client.request(Method::GET, &path).send().await?;
        let mut grants: Grants = serde_json::from_value(before.clone())?;
        if adds {
            grants.extend(named)
        } else {
            grants.withdraw(&named)
        }
        if json!(grants) == before {
            // A mistyped name must not look as if a right had been taken away.
            anyhow::ensure!(adds, "team `{}` has none of that: `tickhost team grants` shows what it has", self.name);
            eprintln!("That changes nothing.");
        }
        let tag = headers.get("etag").context("the answer has no ETag")?.to_str()?;
        client.request(Method::PUT, &path).header("if-match", Some(tag))?.json(json!(grants)).show(&[]).await
    }
}

impl Tokens {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = match self {
            Self::List(page) => client.request(Method::GET, &["tokens"]).page("after", page),
            Self::Create { name, role, plugin, trigger, expires_in } => {
                let (team, expires_at) =
                    ((role != "admin").then_some(&client.team), expires_in.map(|life| Utc::now() + life.delta()));
                let token = json!({"name": name, "role": role, "team": team, "plugin": plugin, "trigger": trigger, "expires-at": expires_at});
                client.request(Method::POST, &["tokens"]).json(token)
            }
            Self::Revoke { name } => client.request(Method::DELETE, &["tokens", &name]),
        };
        request.show(&["name", "role", "team", "plugin", "trigger", "expires-at"]).await
    }
}

impl TimeColumns {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = match self {
            Self::List => client.request(Method::GET, &["time-columns"]),
            Self::Set { table, column, format } => {
                client.request(Method::PUT, &["time-columns", &table, &column]).json(json!({ "format": format }))
            }
            Self::Remove { table, column } => client.request(Method::DELETE, &["time-columns", &table, &column]),
        };
        request.show(&["table", "column", "format"]).await
    }
}

impl Audit {
    pub async fn run(self, client: &Client) -> Result<()> {
        let path: &[&str] = if self.all { &["audit"] } else { &["teams", &client.team, "audit"] };
        let request = client.request(Method::GET, path).query("actor", self.actor).query("action", self.action);
        request.page("before", self.page).show(&["id", "at", "actor", "action", "subject", "detail"]).await
    }
}
