//! `tickhost token`.

use anyhow::Result;
use chrono::Utc;
use clap::Subcommand;
use reqwest::Method;

use super::{Page, client::Client};
use crate::{domain::time::Period, protocol::unchecked};

#[derive(Subcommand)]
pub enum Tokens {
    /// List the tokens
    List(Page),
    /// Make a token, and show its secret this once
    Create {
        name: String,
        /// admin or monitor, or for the team: developer, viewer or intake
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

impl Tokens {
    pub async fn run(self, client: &Client) -> Result<()> {
        let request = match self {
            Self::List(page) => client.request(Method::GET, &["tokens"]).page("after", page),
            Self::Create { name, role, plugin, trigger, expires_in } => {
                let has_team = role != "admin" && role != "monitor";
                let team = has_team.then(|| client.team.clone());
                let expires_at = expires_in.map(|life| Utc::now() + life.delta());
                let token = unchecked::Token { name, role, team, plugin, trigger, expires_at };
                client.request(Method::POST, &["tokens"]).json(token)
            }
            Self::Revoke { name } => client.request(Method::DELETE, &["tokens", &name]),
        };
        request.show(&["name", "role", "team", "plugin", "trigger", "expires-at"]).await
    }
}
