//! `tickhost deploy`.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use reqwest::Method;
use serde_json::json;

use super::{client::Client, plugin::Approval};
use crate::cli::{printable, project};

const TRIGGERS: &[&str] = &["name", "kind", "policy/paused", "next", "words", "due-rows", "missing-index"];
const LOOK_EVERY: Duration = Duration::from_millis(300);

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
                tokio::time::sleep(LOOK_EVERY).await;
            }
        }
    }

    async fn deploy(&self, client: &Client) -> Result<()> {
        let component = project::component(&self.plugin)?;
        if self.stage {
            return client.request(Method::POST, &["teams", &client.team, "versions"]).body(component).show(&[]).await;
        }
        let (status, _) = self.approval.of(client.plugins(Method::POST, &[]).body(component)).send().await?;
        if client.json {
            return client.show(&status, &[]);
        }
        let (name, waiting) = (status["name"].as_str().unwrap_or_default(), &status["waiting"]);
        let version = &waiting["version"];
        if waiting.is_null() {
            println!("Version {} of {name} is active.", status["active"]["version"]);
        } else if waiting["needs"] == json!({"tables": {}}) {
            println!(
                "Version {version} of {name} is waiting: {}",
                printable(waiting["reason"].as_str().unwrap_or_default())
            );
        } else {
            println!("Version {version} of {name} is waiting for an admin to grant the team this:\n");
            client.show(&waiting["needs"], &[])?;
            println!(
                "\nAn admin approves it with: tickhost plugin activate {name} {version} --approve --team {}",
                client.team
            );
        }
        let disabled = status["disabled"].as_bool().filter(|&disabled| disabled);
        let cascades = status["cascades"].as_array().filter(|cascades| !cascades.is_empty());
        client.show(&json!({"problem": status["problem"], "cascades": cascades, "disabled": disabled}), &[])?;
        if status["active"].is_null() {
            return Ok(());
        }
        client.show(&status["triggers"], TRIGGERS)?;
        for trigger in status["triggers"].as_array().into_iter().flatten() {
            if let (Some(name), Some(detail)) = (trigger["name"].as_str(), trigger["troubles"][0]["detail"].as_str()) {
                println!("{name}: {}", printable(detail));
            }
        }
        Ok(())
    }
}
