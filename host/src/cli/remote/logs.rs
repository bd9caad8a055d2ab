//! `tickhost run logs`.

use std::{collections::BTreeSet, io::Write, time::Duration};

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;

use super::client::Client;
use crate::domain::printable;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Each look reads back at least so far, because runs do not commit in the order of their ids.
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

impl Options {
    pub async fn run(self, client: &Client) -> Result<()> {
        let names = match self.trigger {
            Some(name) => vec![name],
            None => {
                let (status, _) = client.plugins(Method::GET, &[&self.plugin]).send().await?;
                status["triggers"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(|trigger| Some(trigger["name"].as_str()?.to_owned()))
                    .collect()
            }
        };
        let mut tails: Vec<_> = names.into_iter().map(|trigger| Tail { trigger, seen: None }).collect();
        let mut most = self.last.into();
        loop {
            let mut runs = Vec::new();
            for tail in &mut tails {
                match tail.news(client, &self.plugin).await {
                    Ok(news) => runs.extend(news),
                    // A host that restarts is waited for.
                    Err(error) if tail.seen.is_some() => {
                        eprintln!("error: {}", crate::cli::describe(&error));
                        tokio::time::sleep(LOOK_EVERY * 4).await;
                    }
                    Err(error) => return Err(error),
                }
            }
            runs.sort_by_key(id);
            for run in &runs[runs.len().saturating_sub(most)..] {
                let lines = if client.json {
                    vec![run.to_string()]
                } else {
                    lines(run["trigger"].as_str().unwrap_or_default(), run)
                };
                lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{}", printable(line)))?;
            }
            if !self.follow {
                return Ok(());
            }
            most = usize::MAX;
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

impl Tail {
    /// Reads back until it meets a run that it has seen. The first time, it reads one page.
    async fn news(&mut self, client: &Client, plugin: &str) -> Result<Vec<Value>> {
        let mut runs = Vec::new();
        loop {
            let request =
                client.plugins(Method::GET, &[plugin, "triggers", &self.trigger, "runs"]).query("limit", Some(PAGE));
            let page: Vec<Value> =
                serde_json::from_value(request.query("before", runs.last().map(id)).send().await?.0)?;
            let is_all_new = self
                .seen
                .as_ref()
                .is_some_and(|seen| page.iter().filter(|run| seen.last() < Some(&id(run))).count() == PAGE);
            runs.extend(page);
            if !is_all_new {
                break;
            }
        }
        let seen = self.seen.replace(runs.iter().map(id).collect()).unwrap_or_default();
        runs.retain(|run| !seen.contains(&id(run)));
        runs.iter_mut().for_each(|run| run["trigger"] = self.trigger.as_str().into());
        Ok(runs)
    }
}

fn id(run: &Value) -> i64 {
    run["id"].as_i64().unwrap_or_default()
}

/// A run's record, for people.
pub fn lines(trigger: &str, run: &Value) -> Vec<String> {
    let text = |field: &str| run[field].as_str().unwrap_or_default();
    let failures =
        run["failures"].as_array().into_iter().flatten().filter(|failure| failure["message"] != run["reason"]);
    let failures = failures.map(|failure| {
        [&failure["key"], &failure["message"]].into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(": ")
    });
    let details = text("log").lines().chain(text("reason").lines()).map(str::to_owned).chain(failures);
    let head = format!(
        "{} {trigger} {}, {} of {} tasks done",
        text("ended-at"),
        text("outcome"),
        run["succeeded"],
        run["tasks"]
    );
    [head].into_iter().chain(details.map(|line| format!("  {line}"))).collect()
}
