//! `tickhost job`.

use std::{io::Write, path::PathBuf};

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand};
use itertools::Itertools;
use reqwest::Method;
use serde_json::json;

use super::{
    Page,
    client::{Client, Request},
    trigger,
};
use crate::{
    domain::{printable, task::document},
    protocol::{job::Replacement, removal::Deletion},
};

const JOBS: &[&str] =
    &["name", "kind", "policy/paused", "backlog", "tasks/dead", "next", "trouble=troubles/0/kind", "job/sql"];

#[derive(Subcommand)]
pub enum Command {
    /// Add a job. It is a trigger of the plugin `tickhost`, for the commands `trigger`, `run` and `task`
    Add(Box<Addition>),
    /// List the team's jobs
    List(Page),
    /// Show a job's statement, settings and backlog
    Show { name: String },
    /// Remove a job, with its records
    Remove {
        name: String,
        /// Even if it has tasks that have not ended
        #[arg(long)]
        discard_tasks: bool,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("kind").required(true)), group(ArgGroup::new("statement").required(true)))]
pub struct Addition {
    name: String,
    /// Other settings of its trigger, such as attempts=3
    #[arg(value_name = "NAME=VALUE", value_parser = super::assignment)]
    settings: Vec<(String, String)>,

    /// One statement, which may use :scheduled_at, :date, :key and :payload
    #[arg(long, group = "statement", allow_hyphen_values = true)]
    sql: Option<String>,
    /// A file with the statement, or `-` for standard input
    #[arg(long, group = "statement", value_name = "FILE")]
    sql_file: Option<PathBuf>,

    /// Run at these times
    #[arg(long, group = "kind", value_name = "EXPRESSION")]
    cron: Option<String>,
    /// Run at a fixed rate
    #[arg(long, group = "kind", value_name = "DURATION")]
    every: Option<String>,
    /// Run so long after the last run has ended
    #[arg(long, group = "kind", value_name = "DURATION")]
    delay: Option<String>,
    /// Run for each row, at the time in this column. :key is the row's primary key
    #[arg(long, group = "kind", value_name = "TABLE.COLUMN")]
    deadline: Option<String>,
    /// Run for each timer that is set
    #[arg(long, group = "kind")]
    timer: bool,
    /// Run for each event that is sent
    #[arg(long, group = "kind")]
    queue: bool,

    /// A condition that a deadline's rows must meet
    #[arg(long = "where", value_name = "SQL")]
    condition: Option<String>,
    /// The zone of a schedule's times and dates [default: UTC]
    #[arg(long)]
    zone: Option<String>,
    /// Repeat the statement, with a commit each time, until it finds no row
    #[arg(long)]
    until_done: bool,
    /// Run it outside any transaction, as VACUUM needs. It may then repeat
    #[arg(long)]
    no_transaction: bool,
    /// How long the statement may take [default: the host's --transaction-time]
    #[arg(long, value_name = "DURATION")]
    time_limit: Option<String>,
    /// Change the job if it exists. Its tasks, its records and the settings that are not named are kept
    #[arg(long)]
    replace: bool,
}

impl Command {
    pub async fn run(self, client: &Client) -> Result<()> {
        match self {
            Self::Add(addition) => show(client, addition.request(client)?).await,
            Self::List(page) => {
                client.request(Method::GET, &["teams", &client.team, "jobs"]).page("after", page).show(JOBS).await
            }
            Self::Show { name } => show(client, job(client, Method::GET, &name)).await,
            Self::Remove { name, discard_tasks } => {
                job(client, Method::DELETE, &name).query(Deletion { discard_tasks }).show(&[]).await
            }
        }
    }
}

impl Addition {
    /// The values go to the host as they were typed, for it to check.
    fn request(self, client: &Client) -> Result<Request<'_>> {
        let sql = match &self.sql_file {
            Some(file) => document::decode(&super::read(file)?)?.to_string(),
            None => self.sql.unwrap_or_default(),
        };
        let mut settings = trigger::overrides(self.settings);
        settings.extend(self.zone.map(|zone| ("zone".into(), zone.into())));
        let setup = json!({
            "sql": sql,
            "cron": self.cron,
            "every": self.every,
            "delay": self.delay,
            "deadline": self.deadline,
            "where": self.condition,
            "timer": self.timer,
            "queue": self.queue,
            "until-done": self.until_done,
            "no-transaction": self.no_transaction,
            "time-limit": self.time_limit,
            "settings": settings,
        });
        Ok(job(client, Method::PUT, &self.name).query(Replacement { replace: self.replace }).json(setup))
    }
}

fn job<'a>(client: &'a Client, method: Method, name: &str) -> Request<'a> {
    client.request(method, &["teams", &client.team, "jobs", name])
}

/// Prints a job's fields, and then its statement line by line, since a comment in it ends with its line.
async fn show(client: &Client, request: Request<'_>) -> Result<()> {
    let mut answer = request.send().await?.json;
    if client.json {
        return client.show(&answer, &[]);
    }
    let sql = answer["job"]["sql"].take();
    client.show(&answer, &[])?;
    let lines = sql.as_str().unwrap_or_default().lines().map(printable);
    Ok(writeln!(std::io::stdout(), "\n{}", lines.format("\n"))?)
}
