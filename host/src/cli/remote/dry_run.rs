//! `tickhost trigger dry-run`.

use anyhow::Result;
use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value, value::RawValue};

use super::{client::Client, logs, trigger::Name};
use crate::{
    domain::{printable, time, time::Timestamp},
    service::plugins::dry_run::{DryRun, GivenTask},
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
}

impl Options {
    pub async fn run(self, client: &Client) -> Result<()> {
        let Self { name, version, at, key, payload, http } = self;
        let tasks = Vec::from_iter((key.is_some() || payload.is_some()).then_some(GivenTask { key, payload }));
        let (report, _) =
            name.request(client, Method::POST, &["dry-runs"]).json(DryRun { version, at, tasks, http }).send().await?;
        if client.json {
            return client.show(&report, &[]);
        }

        let list = |name: &str| report[name].as_array().into_iter().flatten();
        let mut lines = logs::lines(&name.trigger, &report["run"]);
        for change in list("rows") {
            for (sign, row) in [('-', &change["before"]), ('+', &change["after"])] {
                let cells =
                    row.as_object().map(|row| row.iter().map(|(column, value)| format!("{column}={value}")).join(" "));
                lines.extend(cells.map(|cells| format!("{sign} {} {cells}", plain(&change["table"]))));
            }
        }
        lines.extend(
            report["rows-left-out"].as_u64().filter(|&rows| rows > 0).map(|rows| format!("and {rows} more rows")),
        );
        let tell = |what: &str, item: &Value, fields: &[&str]| {
            format!("{what} {}", fields.iter().filter_map(|field| item[field].as_str()).join(" "))
        };
        lines.extend(list("functions").map(|function| format!("call {}", plain(function))));
        lines.extend(list("tasks").map(|task| {
            tell(if task["at"].is_null() { "cancel" } else { "task" }, task, &["trigger", "key", "at", "payload"])
        }));
        lines.extend(list("messages").map(|message| tell("message", message, &["outbox", "method", "url", "body"])));
        lines.push(format!(
            "It has been rolled back{}.",
            if http { ", but any request that it made was real" } else { "" }
        ));
        println!("{}", lines.iter().map(|line| printable(line)).join("\n"));
        Ok(())
    }
}

fn plain(text: &Value) -> &str {
    text.as_str().unwrap_or_default()
}
