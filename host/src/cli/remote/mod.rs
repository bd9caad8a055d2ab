//! The commands that call a running host. Each makes a request of its API, and shows the answer.

mod apply;
mod audit;
mod client;
mod deploy;
mod dry_run;
mod find;
mod job;
mod logs;
mod plugin;
mod table;
mod task;
mod team;
mod time_column;
mod token;
mod trigger;

use std::io::Read;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::Value;

use self::client::Client;

#[derive(Subcommand)]
pub enum Command {
    /// Build a plugin, upload it, and show what it will do
    Deploy(Single<deploy::Options>),
    /// Upload, approve, roll back and set up plugins
    Plugin(Group<plugin::Command>),
    /// Add, show and remove jobs that are one SQL statement
    Job(Group<job::Command>),
    /// Show, override, add and feed triggers
    Trigger(Group<trigger::Command>),
    /// List run records, and follow their logs
    Run(Group<task::Runs>),
    /// Find, list, retry and discard tasks
    Task(Group<task::Tasks>),
    /// Manage teams and their grants
    Team(Group<team::Teams>),
    /// Manage tokens
    Token(Group<token::Tokens>),
    /// Say how time columns without a zone are written
    TimeColumn(Group<time_column::TimeColumns>),
    /// List the hosts, and the leases that they hold
    Hosts(client::Options),
    /// List who has changed what
    Audit(Single<audit::Audit>),
    /// Bring teams, grants, jobs, settings and overrides into line with a TOML file
    Apply(Single<apply::Options>),
    /// Print the file that `apply` takes
    Export(client::Options),
}

#[derive(Args)]
pub struct Group<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    #[command(flatten)]
    options: client::Options,
}

#[derive(Args)]
pub struct Single<C: Args> {
    #[command(flatten)]
    command: C,
    #[command(flatten)]
    options: client::Options,
}

/// A page of a list.
#[derive(Args)]
pub struct Page {
    /// The last name or id on the page before
    #[arg(long)]
    after: Option<String>,
    /// The most entries
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Deploy(Single { command, options }) => command.run(&Client::new(options)?).await,
        Command::Plugin(Group { command, options }) => command.run(&Client::new(options)?).await,
        Command::Job(Group { command, options }) => command.run(&Client::new(options)?).await,
        Command::Trigger(Group { command, options }) => command.run(&Client::new(options)?).await,
        Command::Run(Group { command, options }) => command.run(&Client::new(options)?).await,
        Command::Task(Group { command, options }) => command.run(&Client::new(options)?).await,
        Command::Team(Group { command, options }) => command.run(&Client::new(options)?).await,
        Command::Token(Group { command, options }) => command.run(&Client::new(options)?).await,
        Command::TimeColumn(Group { command, options }) => command.run(&Client::new(options)?).await,
        Command::Audit(Single { command, options }) => command.run(&Client::new(options)?).await,
        Command::Apply(Single { command, options }) => command.run(&Client::new(options)?).await,
        Command::Hosts(options) => {
            let columns = ["name", "version", "started-at", "seen-at", "silent", "running=leases/*/trigger"];
            Client::new(options)?.request(reqwest::Method::GET, &["hosts"]).show(&columns).await
        }
        Command::Export(options) => apply::export(&Client::new(options)?).await,
    }
}

/// Reads `NAME=VALUE`.
fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

/// A value on the command line is JSON if it can be, and otherwise text.
fn loose_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}

/// A file's bytes, or standard input's for `-`.
fn read(file: &std::path::Path) -> Result<Vec<u8>> {
    let bytes = if file == "-" {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes).map(|_| bytes)
    } else {
        std::fs::read(file)
    };
    bytes.with_context(|| format!("cannot read {}", file.display()))
}

/// Reads a secret from standard input, because other users of a machine can see arguments.
fn secret_from_input() -> Result<String> {
    std::io::read_to_string(std::io::stdin()).context("cannot read the secret from standard input")
}
