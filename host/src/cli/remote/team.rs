//! `tickhost team`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use reqwest::Method;

use super::{Page, client::Client, plugin::Approval};
use crate::{
    domain::{
        access::{grant::Grants, origin::Origin},
        plugin::manifest::Access,
    },
    protocol::team::{Notices, Team},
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
            Self::Create { name } => client.request(Method::POST, &["teams"]).json(Team { name }),
            Self::Delete { name } => client.request(Method::DELETE, &["teams", &name]),
            Self::Grants { name } => client.request(Method::GET, &["teams", &name, "grants"]),
            Self::Notify { name, approval } => {
                let notices = Notices { url: super::secret_from_input()? };
                approval.add_to(client.request(Method::PUT, &["teams", &name, "notices"])).json(notices)
            }
            Self::Grant(options) => return options.edit(client, true).await,
            Self::Revoke(options) => return options.edit(client, false).await,
        };
        request.show(&["name"]).await
    }
}

impl GrantOptions {
    /// The grants that the options name.
    fn grants(&self) -> Grants {
        let mut accesses: BTreeMap<Access, BTreeSet<String>> = BTreeMap::new();
        for (access, columns) in
            [(Access::Read, &self.read), (Access::Insert, &self.insert), (Access::Update, &self.update)]
        {
            if !columns.is_empty() {
                accesses.insert(access, columns.iter().cloned().collect());
            }
        }
        if self.delete {
            accesses.insert(Access::Delete, BTreeSet::new());
        }
        let mut tables = BTreeMap::new();
        if let Some(table) = &self.table {
            tables.insert(table.clone(), accesses);
        }
        Grants {
            tables,
            functions: self.function.iter().cloned().collect(),
            origins: self.origin.iter().cloned().collect(),
            private_origins: self.private_origin.iter().cloned().collect(),
        }
    }

    /// Adds the named grants to the team's, or takes them away.
    async fn edit(self, client: &Client, adds: bool) -> Result<()> {
        let path = ["teams", &self.name, "grants"];
        let answer = client.request(Method::GET, &path).send().await?;
        // Here an unknown field is an error, because writing the grants back without it would take a right away.
        let before: Grants = answer.read()?;
        let mut grants = before.clone();
        if adds {
            grants.extend(self.grants());
        } else {
            grants.withdraw(&self.grants());
        }
        if grants == before {
            // A mistyped name must not look as if a right had been taken away.
            anyhow::ensure!(adds, "team `{}` has none of that: `tickhost team grants` shows what it has", self.name);
            eprintln!("That changes nothing.");
        }
        let tag = answer.headers.get("etag").context("the answer has no ETag")?.to_str()?;
        let request = client.request(Method::PUT, &path).header("if-match", Some(tag))?;
        request.json(grants).show(&[]).await
    }
}
