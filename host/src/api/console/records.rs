//! A trigger's tasks and run records.

use maud::{Markup, Render, html};

use super::{
    Result, parts,
    parts::{Action, badge, length, number, query, table, text, time},
    trigger::View,
};
use crate::{
    domain::{
        excerpt,
        id::TaskId,
        task::{State, record::Outcome},
        trigger::health::Health,
    },
    host::Host,
    protocol::{run::Run, task::TaskStatus, trigger::TriggerName},
    service::tasks,
    store::task::TaskFilter,
};

const PAGE: u32 = 15;
/// Of a record's keys or failures.
const NAMED: usize = 5;

/// The dead ones, unless there are none or others are asked for.
pub async fn tasks(
    host: &Host,
    name: &TriggerName,
    api: &str,
    health: &Health,
    view: &View,
    may_act: bool,
) -> Result<Markup> {
    let has_dead = health.tasks.contains_key(&State::Dead);
    let state = view.state.or(has_dead.then_some(State::Dead));
    let [key, error] = [&view.key, &view.error].map(|text| Some(text.as_str()).filter(|text| !text.is_empty()));
    let choice = TaskFilter { state, key, error, ..TaskFilter::default() };
    let page = tasks::list(host, name, choice, TaskId(view.after.unwrap_or(0)), PAGE).await?;

    let (word, [key, error]) =
        (state.map(|state| <&str>::from(state).to_owned()), [key, error].map(|text| text.map(str::to_owned)));
    let filter = query([("key", key.clone()), ("error", error.clone())]);
    let (is_filtered, last) = (key.is_some() || error.is_some(), page.get(PAGE as usize - 1).and_then(|task| task.id));
    let next = last
        .map(|id| query([("state", word.clone()), ("key", key), ("error", error), ("after", Some(id.to_string()))]));
    let empty = if !health.tasks.is_empty() {
        "No task fits the filter."
    } else {
        "No task is waiting, running or dead. Those that have ended are under Runs."
    };
    Ok(html! {
        section #tasks data-live {
            div.heading {
                h2 { "Tasks" }
                nav.picker aria-label="State" {
                    @for (&one, &count) in &health.tasks {
                        @let word = <&str>::from(one);
                        a href={ "?state=" (word) "#tasks" } aria-current=[(Some(one) == state).then_some("true")] {
                            (word)
                            " "
                            (number(count))
                        }
                    }
                }
            }
            @if !health.tasks.is_empty() {
                form action="#tasks" {
                    @if let Some(word) = &word {
                        input type="hidden" name="state" value=(word);
                    }
                    label {
                        "Key"
                        input name="key" value=(view.key);
                    }
                    label {
                        "Error has"
                        input name="error" value=(view.error);
                    }
                    button { "Filter" }
                }
            }
            ({
                table(
                    ["Key", "State", "Due", "Attempts", "Error", ""],
                    page.iter().map(|task| row(task, api, may_act)),
                    empty,
                )
            })
            div.actions {
                @if may_act && state == Some(State::Dead) && !page.is_empty() {
                    @let [retry, discard] = ["Retry", "Discard"]
                        .map(|verb| {
                            format!(
                                "{verb} all {}",
                                if is_filtered { "that fit" } else { "dead tasks" },
                            )
                        });
                    ({
                        Action::new(
                            &retry,
                            format!("POST {api}/retries{filter}"),
                            "Retried: {retried}.",
                        )
                    })
                    ({
                        Action {
                            confirm: Some("Discard them for good?"),
                            ..Action::new(
                                &discard,
                                format!("POST {api}/discards{filter}"),
                                "Discarded: {discarded}.",
                            )
                        }
                    })
                }
                @if let Some(next) = next {
                    a href={ (next) "#tasks" } { "More tasks" }
                }
            }
        }
    })
}

fn row(task: &TaskStatus, api: &str, may_act: bool) -> [Markup; 6] {
    let id = task.id.unwrap_or_default();
    [
        html! {
            (text(task.key.as_ref()))
            @if let Some(payload) = &task.payload {
                details id={ "task-" (id) } {
                    summary { "Payload" }
                    pre { (excerpt(payload, 10_000)) }
                }
            }
        },
        badge(task.state),
        time(task.due_at.unwrap_or(task.scheduled_at)),
        task.attempts.render(),
        text(task.error.as_ref()),
        html! {
            @if may_act && task.error.is_some() { (task_actions(api, id)) }
        },
    ]
}

/// For a task that is dead, or waiting for a retry.
pub fn task_actions(api: &str, id: i64) -> Markup {
    html! {
        div.actions {
            ({
                Action::new(
                    "Retry",
                    format!("POST {api}/tasks/{id}/retry"),
                    "It is due again.",
                )
            })
            ({
                Action {
                    confirm: Some("Discard this task for good?"),
                    ..Action::new(
                        "Discard",
                        format!("DELETE {api}/tasks/{id}"),
                        "It is discarded.",
                    )
                }
            })
        }
    }
}

pub async fn runs(host: &Host, name: &TriggerName, view: &View) -> Result<Markup> {
    use Outcome::{Dead, Failed, Retrying, Skipped};
    let page = tasks::runs(host, name, view.outcome, view.before.unwrap_or(i64::MAX), PAGE).await?;
    let link = |outcome: Option<Outcome>, before: Option<i64>| {
        query([
            ("outcome", outcome.map(|outcome| <&str>::from(outcome).into())),
            ("before", before.map(|id| id.to_string())),
        ]) + "#runs"
    };
    let empty = if view.outcome.is_some() || view.before.is_some() {
        "There is no such run on record."
    } else {
        "No run has ended yet. Each run will show here, with its log."
    };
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
            ({
                table(
                    [
                        "Run",
                        "Outcome",
                        "Started",
                        "Late by",
                        "Took",
                        "Succeeded",
                        "Details",
                    ],
                    page.iter().map(run),
                    empty,
                )
            })
            @if let Some(last) = page.get(PAGE as usize - 1) {
                p {
                    a href=(link(view.outcome, Some(last.id))) { "Older runs" }
                }
            }
        }
    })
}

fn run(Run { id, record, .. }: &Run) -> [Markup; 7] {
    let has_run = !matches!(record.outcome, Outcome::Skipped | Outcome::Cancelled);
    let more = |count: usize| {
        html! {
            @if count > NAMED { " and " (number((count - NAMED) as u64)) " more" }
        }
    };
    let details = html! {
        @if let Some(reason) = {
            record
                .reason
                .as_ref()
                .filter(|&reason| {
                    record.failures.iter().all(|one| one.message != *reason)
                })
        } {
            div { (reason) }
        }
        @for failure in record.failures.iter().take(NAMED) {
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
                @for key in record.keys.iter().take(NAMED) {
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
