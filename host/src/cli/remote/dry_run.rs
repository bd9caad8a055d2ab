//! `tickhost trigger dry-run`.

use anyhow::Result;
use itertools::Itertools;
use reqwest::Method;
use serde_json::value::RawValue;

use super::{client::Client, logs, trigger::Name};
use crate::{
    domain::{printable, time, time::Timestamp},
    protocol::dry_run::{DryRun, DryRunReport, Effects, FollowUp, GivenTask, Outgoing, RowChange},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    name: Name,
    /// Any stored version that is within the team's grants [default: the active one]
    #[arg(long, value_name = "N")]
    version: Option<i64>,
    /// Act as if it were this time
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    at: Option<Timestamp>,
    /// A timer's key, in place of the timers that are due
    #[arg(long)]
    key: Option<String>,
    /// An event, in place of those that are due, or the timer's payload
    #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.to_owned()))]
    payload: Option<Box<RawValue>>,
    /// Let the handler's direct requests out
    #[arg(long)]
    http: bool,
    /// Show the database's plan for each query, or for a job's statement
    #[arg(long)]
    explain: bool,
}

impl Options {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Self { name, version, at, key, payload, http, explain } = self;
        let mut tasks = Vec::new();
        if key.is_some() || payload.is_some() {
            tasks.push(GivenTask { key, payload });
        }
        let request =
            name.request(client, Method::POST, &["dry-runs"]).json(DryRun { version, at, tasks, http, explain });
        let answer = request.send().await?;
        if client.json {
            return client.show(&answer.json, &[]);
        }

        let DryRunReport { run, effects, statements, statements_left_out, plans } = answer.read()?;
        let mut lines = logs::lines(&name.trigger, &run);
        lines.extend(effect_lines(&effects));
        lines.extend(statements.iter().map(ToString::to_string));
        if statements_left_out > 0 {
            lines.push(format!("and {statements_left_out} more statements"));
        }
        for plan in plans {
            lines.push(format!("plan {}", plan.name));
            lines.extend(plan.lines.iter().map(|line| format!("  {line}")));
        }
        let caveat = if http { ", but any request that it made was real" } else { "" };
        lines.push(format!("It has been rolled back{caveat}."));
        println!("{}", lines.iter().map(|line| printable(line)).join("\n"));
        Ok(())
    }
}

fn effect_lines(effects: &Effects) -> Vec<String> {
    let mut lines = Vec::new();
    for RowChange { table, before, after } in &effects.rows {
        for (sign, row) in [('-', before), ('+', after)] {
            let Some(row) = row else { continue };
            let cells = row.iter().map(|(column, value)| format!("{column}={value}")).join(" ");
            lines.push(format!("{sign} {table} {cells}"));
        }
    }
    if effects.rows_left_out > 0 {
        lines.push(format!("and {} more rows", effects.rows_left_out));
    }
    for function in &effects.functions {
        lines.push(format!("call {function}"));
    }
    for FollowUp { trigger, key, at, payload } in &effects.tasks {
        let verb = if at.is_some() { "task" } else { "cancel" };
        let at = at.map(|at| format!("{at:?}"));
        let fields = [Some(trigger), key.as_ref(), at.as_ref(), payload.as_ref()].into_iter().flatten().join(" ");
        lines.push(format!("{verb} {fields}"));
    }
    for Outgoing { outbox, method, url, body } in &effects.messages {
        lines.push(format!("message {outbox} {method} {url} {body}"));
    }
    lines
}
