//! `tickhost deploy`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use reqwest::Method;
use serde::Serialize;

use super::{client::Client, plugin::Approval};
use crate::{
    cli::{printable, project},
    protocol::plugin::{PluginStatus, VersionStatus, Waiting},
};

const TRIGGERS: &[&str] = &["name", "kind", "policy/paused", "next", "words", "due-rows", "missing-index"];
const POLL_EVERY: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Options {
    /// A project, which is built first, or a component
    #[arg(value_name = "DIR|FILE", default_value = ".")]
    plugin: PathBuf,
    #[command(flatten)]
    approval: Approval,
    /// Store the version without activating it, for a dry run
    #[arg(long, conflicts_with = "approve")]
    stage: bool,
    /// Deploy again whenever a source file is saved
    #[arg(long)]
    watch: bool,
}

/// What is amiss with a plugin, or worth knowing. A field that is `None` is not printed.
#[derive(Serialize)]
struct Remarks<'a> {
    problem: Option<&'a str>,
    cascades: Option<&'a [String]>,
    disabled: Option<bool>,
}

impl Options {
    pub async fn run(self, client: &Client) -> Result<()> {
        if !self.watch {
            return self.deploy(client).await;
        }
        loop {
            let sources = project::fingerprint(&self.plugin);
            if let Err(error) = self.deploy(client).await {
                eprintln!("error: {}", crate::cli::describe(&error));
            }
            eprintln!("Watching for changes");
            while project::fingerprint(&self.plugin) == sources {
                tokio::time::sleep(POLL_EVERY).await;
            }
        }
    }

    async fn deploy(&self, client: &Client) -> Result<()> {
        let component = project::component(&self.plugin)?;
        if self.stage {
            let request = client.request(Method::POST, &["teams", &client.team, "versions"]);
            return request.body(component).show(&[]).await;
        }
        let request = client.plugins(Method::POST, &[]).body(component);
        let answer = self.approval.add_to(request).send().await?;
        if client.json {
            return client.show(&answer.json, &[]);
        }
        let status: PluginStatus = answer.read()?;
        show_status(client, &status)
    }
}

fn show_status(client: &Client, status: &PluginStatus) -> Result<()> {
    if let Some(waiting) = &status.waiting {
        show_waiting(client, &status.name, waiting)?;
    } else if let Some(active) = &status.active {
        println!("Version {} of {} is active.", active.version, status.name);
    }
    let remarks = Remarks {
        problem: status.problem.as_deref(),
        cascades: (!status.cascades.is_empty()).then_some(status.cascades.as_slice()),
        disabled: status.disabled.then_some(true),
    };
    client.show(&remarks, &[])?;
    if status.active.is_none() {
        return Ok(());
    }
    client.show(&status.triggers, TRIGGERS)?;
    for trigger in &status.triggers {
        if let Some(trouble) = trigger.health.troubles.first() {
            println!("{}: {}", trigger.name, printable(&trouble.detail));
        }
    }
    Ok(())
}

fn show_waiting(client: &Client, name: &str, waiting: &Waiting) -> Result<()> {
    let VersionStatus { version, needs, .. } = &waiting.version;
    if needs.is_empty() {
        println!("Version {version} of {name} is waiting: {}", printable(&waiting.reason));
        return Ok(());
    }
    println!("Version {version} of {name} is waiting for an admin to grant the team this:\n");
    client.show(needs, &[])?;
    let team = &client.team;
    println!("\nAn admin approves it with: tickhost plugin activate {name} {version} --approve --team {team}");
    Ok(())
}
