//! The run records on a trigger's page.

use maud::{Markup, Render, html};

use super::{
    Result, parts,
    parts::{badge, length, number, query, table, text, time},
    trigger::View,
};
use crate::{
    domain::task::record::Outcome,
    host::Host,
    protocol::{run::Run, trigger::TriggerName},
    service::tasks,
};

const PAGE: u32 = 15;
/// How many of a record's keys, and of its failures, are shown.
const SHOWN: usize = 5;

pub async fn section(host: &Host, name: &TriggerName, view: &View) -> Result<Markup> {
    use Outcome::{Dead, Failed, Retrying, Skipped};
    let page = tasks::runs(host, name, view.outcome, view.before.unwrap_or(i64::MAX), PAGE).await?;
    let link = |outcome: Option<Outcome>, before: Option<i64>| {
        let outcome = outcome.map(|outcome| <&str>::from(outcome).to_owned());
        let before = before.map(|id| id.to_string());
        query([("outcome", outcome), ("before", before)]) + "#runs"
    };
    let empty = if view.outcome.is_some() || view.before.is_some() {
        "There is no such run on record."
    } else {
        "No run has ended yet. Each run will show here, with its log."
    };
    let headings = ["Run", "Outcome", "Started", "Late by", "Took", "Succeeded", "Details"];
    Ok(html! {
        section #runs data-live {
            div.heading {
                h2 { "Runs" }
                nav.picker aria-label="Outcome" {
                    @for outcome in [None, Some(Retrying), Some(Failed), Some(Dead), Some(Skipped)] {
                        a href=(link(outcome, None)) aria-current=[(outcome == view.outcome).then_some("true")] {
                            (outcome.map_or("all", <&str>::from))
                        }
                    }
                }
            }
            (table(headings, page.iter().map(row), empty))
            @if let Some(last) = page.get(PAGE as usize - 1) {
                p {
                    a href=(link(view.outcome, Some(last.id))) { "Older runs" }
                }
            }
        }
    })
}

fn row(Run { id, record, .. }: &Run) -> [Markup; 7] {
    let has_run = !matches!(record.outcome, Outcome::Skipped | Outcome::Cancelled);
    let more = |count: usize| {
        html! {
            @if count > SHOWN { " and " (number((count - SHOWN) as u64)) " more" }
        }
    };
    // A reason that repeats a failure's message is left out.
    let reason =
        record.reason.as_ref().filter(|&reason| record.failures.iter().all(|failure| failure.message != *reason));
    let details = html! {
        @if let Some(reason) = reason {
            div { (reason) }
        }
        @for failure in record.failures.iter().take(SHOWN) {
            div {
                @if let Some(key) = &failure.key {
                    code { (key) }
                    " "
                }
                (failure.message)
            }
        }
        (more(record.failures.len()))
        @if !record.keys.is_empty() {
            div.quiet {
                "keys "
                @for key in record.keys.iter().take(SHOWN) {
                    code { (key) }
                    " "
                }
                (more(record.keys.len()))
            }
        }
        (parts::log(*id, record.log.as_deref()))
    };
    [
        id.render(),
        badge(record.outcome),
        html! {
            (time(record.started_at))
            @if (record.started_at - record.scheduled_at).num_seconds() != 0 {
                small { "for " (time(record.scheduled_at)) }
            }
        },
        text(has_run.then(|| length(record.lateness()))),
        text(has_run.then(|| length(record.ended_at - record.started_at))),
        html! {
            (number(record.succeeded))
            " of "
            (number(record.tasks))
        },
        details,
    ]
}
