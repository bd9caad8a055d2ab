//! `tickhost apply` and `tickhost export`.

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result};
use reqwest::Method;

use super::client::Client;
use crate::{
    cli::printable,
    domain::task::document,
    protocol::configuration::{ApplyOptions, Report},
};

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
        let text = document::decode(&bytes)?;
        let file: toml::Table = text.parse().with_context(|| format!("{} is not TOML", self.file.display()))?;
        // The file goes to the host unchecked, because the host may know settings that this CLI does not.
        let configuration = document::from_toml(file.into());
        let request = client.request(Method::PUT, &["configuration"]).query(ApplyOptions { diff: self.diff });
        let answer = request.json(configuration).send().await?;
        if client.json {
            return client.show(&answer.json, &[]);
        }
        let Report { changes, notes } = answer.read()?;
        if changes.is_empty() {
            writeln!(std::io::stdout(), "Nothing to change.")?;
        } else {
            client.show(&changes, &["path", "before", "after"])?;
        }
        for note in &notes {
            eprintln!("note: {}", printable(note));
        }
        Ok(())
    }
}

pub async fn export(client: &Client) -> Result<()> {
    let configuration = client.request(Method::GET, &["configuration"]).send().await?.json;
    if client.json {
        return client.show(&configuration, &[]);
    }
    let file = toml::to_string(&configuration)?;
    Ok(std::io::stdout().write_all(file.as_bytes())?)
}
