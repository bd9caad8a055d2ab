//! `tickhost run logs`.

use std::{collections::BTreeSet, io::Write, time::Duration};

use anyhow::Result;
use reqwest::Method;
use serde::Serialize;

use super::client::Client;
use crate::{
    domain::{printable, task::record::Record},
    protocol::{
        plugin::PluginStatus,
        run::{Run, RunPage},
    },
};

const POLL_EVERY: Duration = Duration::from_millis(500);
/// Each poll reads back at least so far, because runs do not commit in the order of their ids.
const PAGE: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    plugin: String,
    /// [default: all of the plugin's]
    trigger: Option<String>,
    /// How many earlier runs to show
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u8).range(..=PAGE as i64))]
    last: u8,
    /// Keep showing runs as they end
    #[arg(long, short)]
    follow: bool,
}

/// A trigger, and the ids of its latest runs that have been seen.
struct Tail {
    trigger: String,
    seen: Option<BTreeSet<i64>>,
}

/// A run with the name of its trigger, which is one line of `--json`.
#[derive(Serialize)]
struct TriggerRun {
    trigger: String,
    #[serde(flatten)]
    run: Run,
}

impl Options {
    pub async fn run(self, client: &Client) -> Result<()> {
        let names = match self.trigger {
            Some(name) => vec![name],
            None => {
                let status: PluginStatus = client.plugins(Method::GET, &[&self.plugin]).read().await?;
                status.triggers.into_iter().map(|trigger| trigger.name).collect()
            }
        };
        let mut tails: Vec<_> = names.into_iter().map(|trigger| Tail { trigger, seen: None }).collect();
        let mut most = usize::from(self.last);
        loop {
            let mut runs: Vec<TriggerRun> = Vec::new();
            for tail in &mut tails {
                match tail.new_runs(client, &self.plugin).await {
                    Ok(new) => runs.extend(new),
                    // A host that restarts is waited for.
                    Err(error) if tail.seen.is_some() => {
                        eprintln!("error: {}", crate::cli::describe(&error));
                        tokio::time::sleep(POLL_EVERY * 4).await;
                    }
                    Err(error) => return Err(error),
                }
            }
            runs.sort_by_key(|named| named.run.id);
            let first_shown = runs.len().saturating_sub(most);
            for run in &runs[first_shown..] {
                run.print(client)?;
            }
            if !self.follow {
                return Ok(());
            }
            most = usize::MAX;
            tokio::time::sleep(POLL_EVERY).await;
        }
    }
}

impl Tail {
    /// Reads back until it meets a run that it has seen. The first time, it reads one page.
    async fn new_runs(&mut self, client: &Client, plugin: &str) -> Result<Vec<TriggerRun>> {
        let mut runs: Vec<Run> = Vec::new();
        loop {
            let query = RunPage { outcome: None, before: runs.last().map(|run| run.id), limit: Some(PAGE as u32) };
            let request = client.plugins(Method::GET, &[plugin, "triggers", &self.trigger, "runs"]).query(query);
            let page: Vec<Run> = request.read().await?;
            let is_all_new = match &self.seen {
                Some(seen) => page.len() == PAGE && page.iter().all(|run| Some(&run.id) > seen.last()),
                None => false,
            };
            runs.extend(page);
            if !is_all_new {
                break;
            }
        }
        let ids = runs.iter().map(|run| run.id).collect();
        let seen_before = self.seen.replace(ids).unwrap_or_default();
        runs.retain(|run| !seen_before.contains(&run.id));
        Ok(runs.into_iter().map(|run| TriggerRun { trigger: self.trigger.clone(), run }).collect())
    }
}

impl TriggerRun {
    fn print(&self, client: &Client) -> Result<()> {
        // Going through a `Value` sorts the fields by name, as all of `--json` has them.
        let lines = if client.json {
            vec![serde_json::to_value(self)?.to_string()]
        } else {
            lines(&self.trigger, &self.run.record)
        };
        for line in lines {
            writeln!(std::io::stdout(), "{}", printable(&line))?;
        }
        Ok(())
    }
}

/// A run's record, for people.
pub fn lines(trigger: &str, record: &Record) -> Vec<String> {
    let Record { ended_at, succeeded, tasks, .. } = record;
    let outcome = <&str>::from(record.outcome);
    let mut lines = vec![format!("{ended_at:?} {trigger} {outcome}, {succeeded} of {tasks} tasks done")];
    for text in [&record.log, &record.reason].into_iter().flatten() {
        lines.extend(text.lines().map(|line| format!("  {line}")));
    }
    for failure in &record.failures {
        if record.reason.as_ref() == Some(&failure.message) {
            continue;
        }
        lines.push(match &failure.key {
            Some(key) => format!("  {key}: {}", failure.message),
            None => format!("  {}", failure.message),
        });
    }
    lines
}
