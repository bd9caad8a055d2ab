//! One trigger: how it is doing, and all that can be done to it.

use chrono::TimeDelta;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Result, dry_run, editor, job,
    parts::{Action, badge, length, may_develop, number, output, plugin_page, trigger_badges, trigger_page, when},
    plots,
    plots::Last,
    runs, tasks,
};
use crate::{
    api::extract::{Path, Query},
    domain::{
        task::{State, record::Outcome},
        time::Timestamp,
        trigger::{
            Source, Trigger,
            health::{Progress, TroubleKind},
        },
    },
    protocol::trigger::{TriggerName, TriggerStatus},
    service::{change::Caller, intake::request_memory::RequestMemory, lookup, tasks::history, triggers},
};

#[derive(Deserialize)]
pub struct View {
    #[serde(default)]
    last: Last,
    pub outcome: Option<Outcome>,
    pub before: Option<i64>,
    pub state: Option<State>,
    pub after: Option<i64>,
    #[serde(default)]
    pub key: String,
    #[serde(default)]
    pub error: String,
}

pub async fn page(
    caller: Caller,
    Path(name): Path<TriggerName>,
    Query(view): Query<View>,
    memory: RequestMemory,
) -> Result<Markup> {
    memory.take(crate::api::memory::PAGE).await?;
    let host = &*caller.host;
    let may_develop = may_develop(&caller, &name.team);
    let trigger = lookup::trigger(host, &name).await?;
    let status = triggers::status(host, trigger.clone()).await?;
    let now = host.db.clock().now();
    let backlog_age = TimeDelta::milliseconds((status.health.backlog_age_seconds * 1000.0) as i64);
    let history = history::of(host, &trigger, view.last.span(), backlog_age).await?;
    let api = format!("/v1{}", trigger_page(&trigger));
    let is_schedule = trigger.source().is_schedule();
    let may_run = may_develop && is_schedule && !trigger.retired && !status.policy.paused;
    let may_dry_run = match trigger.job() {
        Some(job) => caller.is_admin() && !job.no_transaction,
        None => may_develop && !matches!(trigger.source(), Source::Outbox | Source::Open),
    };
    let is_ahead = status.health.troubles.iter().any(|trouble| trouble.kind == TroubleKind::Ahead);
    let content = html! {
        div #head.heading data-live {
            h1 { (trigger.name) " " (trigger_badges(trigger.retired, status.policy.paused, &status.health.troubles)) }
            div.actions {
                @if caller.is_admin() && !trigger.owner.disabled { (pause(&api, status.policy.paused)) }
                @if caller.is_admin() && is_ahead {
                    (Action::new("Start from now", format!("POST {api}/reset"), "It goes on from now."))
                }
                @if may_run { (Action::new("Run now", format!("POST {api}/runs"), "It runs now.")) }
                @if caller.is_admin() && trigger.job().is_some() { (job::removal(&trigger)) }
            }
        }
        nav.picker.jumps aria-label="On this page" {
            a href="#tasks" { "Tasks" }
            a href="#runs" { "Runs" }
            a href="#settings" { "Settings" }
        }
        section #summary data-live { (summary(&trigger, &status, backlog_age, now)) }
        section #plots data-live {
            div.heading {
                h2 { "Activity" }
                (view.last.picker())
            }
            (plots::plots(&history))
        }
        (tasks::section(host, &name, &api, &status.health, &view, may_develop).await?)
        (runs::section(host, &name, &view).await?)
        @if may_run { (backfill(&api, now)) }
        @if may_dry_run { (dry_run::form(&trigger)) }
        (editor::form(&caller, &trigger, status.health.cursor))
    };
    let team_page = format!("/teams/{}", name.team);
    let plugin_page = plugin_page(&name.team, &name.plugin);
    let path = [(name.team.as_str(), team_page.as_str()), (name.plugin.as_str(), plugin_page.as_str())];
    Ok(super::page::page(&caller, &path, &trigger.to_string(), content))
}

fn pause(api: &str, paused: bool) -> Action<'static> {
    let (label, body, done) = match paused {
        true => ("Resume", r#"{"paused":null}"#, "It has resumed."),
        false => ("Pause", r#"{"paused":true}"#, "It is paused."),
    };
    Action { body: Some(body), ..Action::new(label, format!("PATCH {api}"), done) }
}

fn summary(trigger: &Trigger, status: &TriggerStatus, backlog_age: TimeDelta, now: Timestamp) -> Markup {
    let health = &status.health;
    let is_not_a_trouble = |warning: &&String| health.troubles.iter().all(|trouble| trouble.detail != **warning);
    html! {
        ul.troubles {
            @for trouble in &health.troubles {
                li {
                    (badge(trouble.kind))
                    span { (trouble.detail) }
                }
            }
            @for warning in status.warnings.iter().filter(is_not_a_trouble) {
                li {
                    (badge("warning"))
                    span { (warning) }
                }
            }
            @if let Some(index) = &status.missing_index {
                li {
                    (badge("warning"))
                    span {
                        "it needs an index: "
                        code { (index) }
                    }
                }
            }
            @if trigger.owner.disabled {
                li {
                    (badge("paused"))
                    span { "its plugin is disabled" }
                }
            }
        }
        @if let Some(job) = trigger.job() {
            pre { (job.sql) }
        }
        dl.facts {
            div {
                dt { "Kind" }
                dd {
                    (status.kind)
                    @if let Some(words) = &status.words {
                        small { (words) }
                    }
                    @if let Some(deadline) = trigger.source().deadline() {
                        small { (deadline.table) "." (deadline.column) }
                    }
                }
            }
            div {
                dt { "Last success" }
                dd {
                    @if let Some(at) = health.last_success { (when(at, now)) } @else { "none on record" }
                }
            }
            @if let Some(at) = health.next.filter(|_| !status.policy.paused) {
                div {
                    dt { "Next" }
                    dd { (when(at, now)) }
                }
            }
            div {
                dt { "Running" }
                dd { (health.running) }
            }
            div {
                dt { "Backlog" }
                dd {
                    (number(health.outstanding()))
                    @if !backlog_age.is_zero() {
                        small { (length(backlog_age)) " old" }
                    }
                }
            }
            @if let Some(Progress { total, left }) = health.backfill {
                @let done = total.saturating_sub(left);
                div {
                    dt { "Backfill" }
                    dd {
                        (number(done))
                        " of "
                        (number(total))
                        progress value=(done) max=(total) aria-label="Backfill" {}
                    }
                }
            }
        }
    }
}

fn backfill(api: &str, now: Timestamp) -> Markup {
    let example = |at: Timestamp| at.format("%Y-%m-%dT00:00:00Z").to_string();
    html! {
        section #backfill {
            h2 { "Backfill" }
            p.quiet { "Runs the occurrences of a past range, in order. Its progress shows at the top." }
            form
                data-api={ "POST " (api) "/backfills" }
                data-done="Accepted: {accepted}. Left out, as done or waiting already: {left-out}."
            {
                label {
                    "From"
                    input name="from" placeholder=(example(now - TimeDelta::days(7))) required;
                }
                label {
                    "To"
                    input name="to" placeholder=(example(now)) required;
                }
                label.check {
                    input type="checkbox" name="rerun";
                    "Also those that have succeeded"
                }
                button { "Backfill" }
                (output())
            }
        }
    }
}
