//! The tasks on a trigger's page.

use maud::{Markup, Render, html};

use super::{
    Result,
    parts::{Action, badge, number, query, table, text, time},
    trigger::View,
};
use crate::{
    domain::{excerpt, id::TaskId, task::State, trigger::health::Health},
    host::Host,
    protocol::{task::TaskStatus, trigger::TriggerName},
    service::tasks,
    store::task::TaskFilter,
};

const PAGE: u32 = 15;

/// Lists the dead tasks, unless there are none or the view asks for another state.
pub async fn section(
    host: &Host,
    name: &TriggerName,
    api: &str,
    health: &Health,
    view: &View,
    may_act: bool,
) -> Result<Markup> {
    let has_dead = health.tasks.contains_key(&State::Dead);
    let state = view.state.or(has_dead.then_some(State::Dead));
    let key = Some(view.key.as_str()).filter(|key| !key.is_empty());
    let error = Some(view.error.as_str()).filter(|error| !error.is_empty());
    let filter = TaskFilter { state, key, error, ..TaskFilter::default() };
    let page = tasks::list(host, name, filter, TaskId(view.after.unwrap_or(0)), PAGE).await?;

    let word = state.map(|state| <&str>::from(state).to_owned());
    let key = key.map(str::to_owned);
    let error = error.map(str::to_owned);
    let filter_query = query([("key", key.clone()), ("error", error.clone())]);
    let which = if key.is_some() || error.is_some() { "that fit" } else { "dead tasks" };
    let retry_label = format!("Retry all {which}");
    let retry_all = Action::new(&retry_label, format!("POST {api}/retries{filter_query}"), "Retried: {retried}.");
    let discard_label = format!("Discard all {which}");
    let discard_all = Action {
        confirm: Some("Discard them for good?"),
        ..Action::new(&discard_label, format!("POST {api}/discards{filter_query}"), "Discarded: {discarded}.")
    };

    // Only a full page may have another after it.
    let last_id = page.get(PAGE as usize - 1).and_then(|task| task.id);
    let next = last_id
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
            @let rows = page.iter().map(|task| row(task, api, may_act));
            (table(["Key", "State", "Due", "Attempts", "Error", ""], rows, empty))
            div.actions {
                @if may_act && state == Some(State::Dead) && !page.is_empty() {
                    (retry_all)
                    (discard_all)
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

/// The buttons that retry or discard a task which is dead, or waiting for a retry.
pub fn task_actions(api: &str, id: i64) -> Markup {
    let retry = Action::new("Retry", format!("POST {api}/tasks/{id}/retry"), "It is due again.");
    let discard = Action {
        confirm: Some("Discard this task for good?"),
        ..Action::new("Discard", format!("DELETE {api}/tasks/{id}"), "It is discarded.")
    };
    html! {
        div.actions { (retry) (discard) }
    }
}
