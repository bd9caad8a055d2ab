//! Dry runs, and the rows that they would change.

use itertools::Itertools;
use maud::{Markup, Render, html};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Result,
    parts::{badge, number, output, table, text, time, trigger_page},
};
use crate::{
    api::extract::{JsonBody, Path},
    domain::{
        invalid, time,
        trigger::{BUILT_IN_PLUGIN, Source, Trigger},
    },
    protocol::{
        dry_run::{DryRun, DryRunReport, GivenTask, RowChange, Statement},
        trigger::TriggerName,
    },
    service::{change::Caller, plugins::dry_run},
};

/// The fields of a dry run's form. The payload comes as text, so that its numbers keep every digit.
#[derive(Deserialize)]
pub struct Fields {
    version: Option<i64>,
    at: Option<String>,
    key: Option<String>,
    payload: Option<String>,
    #[serde(default)]
    http: bool,
    #[serde(default)]
    explain: bool,
}

pub fn form(trigger: &Trigger) -> Markup {
    html! {
        section #dry-run {
            h2 { "Dry run" }
            p.quiet { "Runs the handler on the live tables and rolls back. It takes real locks." }
            form data-api={ "POST " (trigger_page(trigger)) "/dry-run" } data-into="#dry-run-report" {
                label {
                    "As if it were"
                    input name="at" placeholder="now";
                }
                label {
                    "Version"
                    input name="version" type="number" placeholder="the active one";
                }
                @if *trigger.source() == Source::Timer {
                    label {
                        "Key"
                        input name="key" placeholder="the timers that are due";
                    }
                }
                @if matches!(trigger.source(), Source::Timer | Source::Queue(_)) {
                    label.wide {
                        "Payload"
                        textarea name="payload" rows="2" placeholder="JSON, in place of the tasks that are due" {}
                    }
                }
                @if trigger.declared.calls_http {
                    label.check {
                        input type="checkbox" name="http";
                        "Send its requests"
                    }
                }
                label.check {
                    input type="checkbox" name="explain";
                    "Show plans"
                }
                button { "Dry run" }
                (output())
            }
            div #dry-run-report aria-live="polite" {}
        }
    }
}

pub async fn report(
    caller: Caller,
    Path(name): Path<TriggerName>,
    JsonBody(fields): JsonBody<Fields>,
) -> Result<Markup> {
    let Fields { version, at, key, payload, http, explain } = fields;
    let payload =
        payload.map(RawValue::from_string).transpose().map_err(|error| invalid!("the payload is not JSON: {error}"))?;
    let tasks = if key.is_some() || payload.is_some() { vec![GivenTask { key, payload }] } else { Vec::new() };
    let at = at.as_deref().map(time::parse).transpose()?;
    let is_job = name.plugin == BUILT_IN_PLUGIN;
    let request = DryRun { version, at, tasks, http, explain };
    let DryRunReport { run, effects, statements, statements_left_out, plans } =
        dry_run::run(&caller, name, request).await?;
    let tasks = effects.tasks.iter().map(|task| {
        [
            task.trigger.render(),
            text(task.key.as_ref()),
            task.at.map_or("cancelled".render(), time),
            text(task.payload.as_ref()),
        ]
    });
    let messages = effects.messages.iter().map(|sent| {
        let request = html! { (sent.method) " " (sent.url) };
        [sent.outbox.render(), request, sent.body.render()]
    });
    Ok(html! {
        p {
            (badge(run.outcome))
            (number(run.succeeded))
            " of "
            (number(run.tasks))
            " tasks would succeed. It has been rolled back."
        }
        @if let Some(error) = run.error() {
            p.bad { (error) }
        }
        @if let Some(log) = &run.log {
            pre { (log) }
        }
        @if !is_job {
            h3 { "Rows" }
            (table(["Table", "Change", "Columns"], effects.rows.iter().map(row_diff), "It would change no row."))
        }
        @if effects.rows_left_out > 0 {
            p.quiet { "And " (number(effects.rows_left_out as u64)) " more." }
        }
        @if !effects.functions.is_empty() {
            p { "It calls " (effects.functions.join(", ")) ", whose changes are not shown." }
        }
        @if !effects.tasks.is_empty() {
            h3 { "Tasks" }
            (table(["Trigger", "Key", "Due", "Payload"], tasks, ""))
        }
        @if !effects.messages.is_empty() {
            h3 { "Messages" }
            (table(["Outbox", "Request", "Body"], messages, ""))
        }
        @if !statements.is_empty() {
            h3 { "Statements" }
            (table(["Time", "Rows", "SQL"], statements.iter().map(statement), ""))
        }
        @if statements_left_out > 0 {
            p.quiet { "And " (number(statements_left_out as u64)) " more." }
        }
        @for plan in &plans {
            h3 { "The plan of " (plan.name) }
            pre { (plan.lines.join("\n")) }
        }
    })
}

fn statement(Statement { sql, milliseconds, rows }: &Statement) -> [Markup; 3] {
    [format!("{milliseconds:.1} ms").render(), rows.map_or("failed".into(), number).render(), html! { code { (sql) } }]
}

fn row_diff(RowChange { table, before, after }: &RowChange) -> [Markup; 3] {
    let change = match (before, after) {
        (Some(_), Some(_)) => "updated",
        (None, _) => "written",
        (_, None) => "deleted",
    };
    let columns = [before, after].into_iter().flatten().flat_map(|row| row.keys()).unique();
    let cells = html! {
        @for column in columns {
            @let [old, new] = [before, after].map(|row| row.as_ref().and_then(|row| row.get(column)));
            span.cell {
                span.quiet { (column) " " }
                @if old == new {
                    (text(old.map(ToString::to_string)))
                } @else {
                    @if let Some(old) = old {
                        del { (old) }
                        " "
                    }
                    @if let Some(new) = new {
                        ins { (new) }
                    }
                }
            }
        }
    };
    [html! { code { (table) } }, change.render(), cells]
}
