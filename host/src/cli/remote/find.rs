//! `tickhost task find`.

use std::io::Write;

use anyhow::Result;
use reqwest::Method;

use super::client::Client;
use crate::{
    domain::{printable, task::finding::Finding},
    protocol::search::{Findings, Search},
};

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
        let mut search = Search { key: self.key, plugin: self.plugin, trigger: self.trigger, before: None };
        let mut findings = Vec::new();
        loop {
            let request = client.request(Method::GET, &["teams", &client.team, "search"]).query(&search);
            let page: Findings = request.read().await?;
            findings.extend(page.findings);
            for warning in &page.warnings {
                eprintln!("warning: {}", printable(warning));
            }
            search.before = page.older;
            if search.before.is_none() || findings.len() >= self.limit {
                break;
            }
        }
        if search.before.is_some() {
            eprintln!("Older records have not been searched: raise --limit.");
        }
        if client.json {
            return client.show(&findings, &[]);
        }
        if findings.is_empty() {
            eprintln!("No task, watched row or record has that key.");
        }
        for line in findings.iter().flat_map(lines) {
            writeln!(std::io::stdout(), "{}", printable(&line))?;
        }
        Ok(())
    }
}

/// A finding, for people.
fn lines(finding: &Finding) -> Vec<String> {
    let Finding { plugin, trigger, at, .. } = finding;
    let status = <&str>::from(finding.status);
    let mut head = format!("{at:?} {plugin}/{trigger} {status}");
    let numbers = [("task", finding.task), ("run", finding.run), ("attempts", finding.attempts.map(i64::from))];
    for (name, number) in numbers {
        if let Some(number) = number {
            head.push_str(&format!(", {name} {number}"));
        }
    }
    let mut lines = vec![head];
    for text in [&finding.reason, &finding.log].into_iter().flatten() {
        lines.extend(text.lines().map(|line| format!("  {line}")));
    }
    lines
}
