//! `tickhost audit`.

use anyhow::Result;
use clap::Args;
use reqwest::Method;

use super::{Page, client::Client};
use crate::protocol::audit::AuditPage;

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

impl Audit {
    pub async fn run(self, client: &Client) -> Result<()> {
        let path: &[&str] = if self.all { &["audit"] } else { &["teams", &client.team, "audit"] };
        let query = AuditPage { actor: self.actor, action: self.action, before: None, limit: None };
        let request = client.request(Method::GET, path).query(query);
        request.page("before", self.page).show(&["id", "at", "actor", "action", "subject", "detail"]).await
    }
}
