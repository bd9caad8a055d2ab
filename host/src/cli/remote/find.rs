//! `tickhost task find`.

use std::io::Write;

use anyhow::Result;
use reqwest::Method;
use serde_json::Value;

use super::client::Client;
use crate::domain::printable;

#[derive(clap::Args)]
pub struct Options {
    /// A row's key, a timer's key, an event's order key, or the time of a schedule's occurrence
    key: String,
    /// [default: all of the team's]
    #[arg(long)]
    plugin: Option<String>,
    /// [default: all]
    #[arg(long)]
    trigger: Option<String>,
    /// Search no older records once there are so many findings
    #[arg(long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

impl Options {
    pub async fn run(self, client: &Client) -> Result<()> {
        let (mut findings, mut before) = (Vec::new(), None);
        loop {
            let request = client.request(Method::GET, &["teams", &client.team, "search"]).query("key", Some(&self.key));
            let request = request.query("plugin", self.plugin.as_ref()).query("trigger", self.trigger.as_ref());
            let (mut page, _) = request.query("before", before).send().await?;
            findings.extend(serde_json::from_value::<Vec<Value>>(page["findings"].take())?);
            page["warnings"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .for_each(|warning| eprintln!("warning: {}", printable(warning)));
            before = page["older"].as_i64();
            if before.is_none() || findings.len() >= self.limit {
                break;
            }
        }
        if before.is_some() {
            eprintln!("Older records have not been searched: raise --limit.");
        }
        if client.json {
            return client.show(&findings.into(), &[]);
        }
        if findings.is_empty() {
            eprintln!("No task, watched row or record has that key.");
        }
        Ok(findings.iter().flat_map(lines).try_for_each(|line| writeln!(std::io::stdout(), "{}", printable(&line)))?)
    }
}

fn lines(finding: &Value) -> Vec<String> {
    let text = |field: &str| finding[field].as_str().unwrap_or_default();
    let numbers =
        ["task", "run", "attempts"].map(|field| finding[field].as_i64().map(|number| format!(", {field} {number}")));
    let head = format!("{} {}/{} {}", text("at"), text("plugin"), text("trigger"), text("status"));
    let details = text("reason").lines().chain(text("log").lines()).map(|line| format!("  {line}"));
    [[head].into_iter().chain(numbers.into_iter().flatten()).collect()].into_iter().chain(details).collect()
}
