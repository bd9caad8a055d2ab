//! `tickhost team`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::json;

use super::{Page, client::Client, plugin::Approval};
use crate::domain::{
    access::{grant::Grants, origin::Origin},
    plugin::manifest::Access,
};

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
    Grant(GrantOptions),
    /// Take from a team's grants, at once. A table with no access named goes whole
    Revoke(GrantOptions),
    /// Name the URL that is told of a team's dead tasks and overdue schedules, from standard input
    Notify {
        name: String,
        #[command(flatten)]
        approval: Approval,
    },
}

#[derive(Args)]
pub struct GrantOptions {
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

impl Teams {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = match self {
            Self::List(page) => client.request(Method::GET, &["teams"]).page("after", page),
            Self::Create { name } => client.request(Method::POST, &["teams"]).json(json!({ "name": name })),
            Self::Delete { name } => client.request(Method::DELETE, &["teams", &name]),
            Self::Grants { name } => client.request(Method::GET, &["teams", &name, "grants"]),
            Self::Notify { name, approval } => approval
                .of(client.request(Method::PUT, &["teams", &name, "notices"]))
                .json(json!({"url": super::secret_from_input()?})),
            Self::Grant(bound) => return bound.edit(client, true).await,
            Self::Revoke(bound) => return bound.edit(client, false).await,
        };
        request.show(&["name"]).await
    }
}

impl GrantOptions {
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
