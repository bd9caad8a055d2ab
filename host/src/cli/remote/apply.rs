//! `tickhost apply` and `tickhost export`.

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::Value;

use super::client::Client;
use crate::{cli::printable, domain::task::document};

#[derive(clap::Args)]
pub struct Options {
    /// A TOML file, or `-` for standard input
    file: PathBuf,
    /// Check it and show what would change, and change nothing
    #[arg(long)]
    diff: bool,
}

impl Options {
    pub async fn run(self, client: &Client) -> Result<()> {
        let bytes = super::read(&self.file)?;
        let file: toml::Table =
            document::decode(&bytes)?.parse().with_context(|| format!("{} is not TOML", self.file.display()))?;
        let request = client.request(Method::PUT, &["configuration"]).flag("diff", self.diff);
        let (report, _) = request.json(document::from_toml(file.into())).send().await?;
        if client.json {
            return client.show(&report, &[]);
        }
        match report["changes"].as_array().is_some_and(Vec::is_empty) {
            true => writeln!(std::io::stdout(), "Nothing to change.")?,
            false => client.show(&report["changes"], &["path", "before", "after"])?,
        }
        for note in report["notes"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            eprintln!("note: {}", printable(note));
        }
        Ok(())
    }
}

pub async fn export(client: &Client) -> Result<()> {
    let (configuration, _) = client.request(Method::GET, &["configuration"]).send().await?;
    if client.json {
        return client.show(&configuration, &[]);
    }
    Ok(std::io::stdout().write_all(toml::to_string(&configuration)?.as_bytes())?)
}
