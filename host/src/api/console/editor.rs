//! A trigger's settings, and what a schedule would do with them.

use chrono::TimeDelta;
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::{Map, Value, json};

use super::{
    Result, State,
    parts::{badge, output, table, text, time, trigger_page},
};
use crate::{
    api::extract::{JsonBody, Path},
    domain::{
        schedule::{Schedule, rhythm::Rhythm},
        time::Timestamp,
        trigger::{Trigger, settings::Settings},
    },
    protocol::trigger::TriggerName,
    service::{change::Caller, lookup},
};

/// How many of the next firings a preview shows.
const FIRINGS: usize = 5;
/// The settings that say when a trigger fires, which are listed first.
const LEADING: [&str; 3] = ["cron", "every", "zone"];

/// The section with a trigger's settings. Anyone may see them, and an admin may override them.
pub fn form(caller: &Caller, trigger: &Trigger, cursor: Option<Timestamp>) -> Markup {
    let declared = trigger.declared.settings.to_map();
    let overrides = trigger.overrides.to_map();
    let policy = json!(trigger.policy());
    let names = Settings::names().filter(|name| name != "paused" && Settings::applies(name, trigger.source()));
    let names = names.sorted_by_key(|name| LEADING.iter().position(|leading| leading == name).unwrap_or(usize::MAX));
    let row = |name: String| {
        let declared = declared.get(&name).map(plain);
        let overridden = overrides.get(&name).map(plain);
        let in_effect = policy.get(&name).filter(|value| !value.is_null()).map(plain);
        let first_choice = choices(&name).first().map(ToString::to_string);
        let default = if overridden.is_none() { in_effect.or(first_choice) } else { None };
        [
            html! {
                label for={ "setting-" (name) } { (name) }
                @if overridden.is_some() { " " (badge("overridden")) }
            },
            html! {
                @if let Some(value) = declared {
                    code { (value) }
                } @else if let Some(value) = default {
                    span.quiet { (value) ", by default" }
                }
            },
            if caller.is_admin() { input(&name, overridden.as_deref()) } else { text(overridden) },
        ]
    };
    let page = trigger_page(trigger);
    let schedule = trigger.schedule();
    let preview = schedule.is_some().then(|| format!("POST {page}/preview"));
    html! {
        section #settings {
            h2 { "Settings" }
            p.quiet {
                "An admin's override lies over what the plugin declares, and outlives uploads. An empty field has none."
            }
            div.editor {
                form
                    .block
                    data-api={ "PATCH /v1" (page) }
                    data-changes
                    data-preview=[preview]
                    data-into="#preview"
                    data-done="The overrides are saved."
                {
                    (table(["Setting", "Declared", "Override"], names.map(row), ""))
                    @if caller.is_admin() {
                        button.primary { "Save" }
                        (output())
                    }
                }
                @if let Some(schedule) = schedule {
                    aside {
                        h3 { "Next firings" }
                        div #preview aria-live="polite" { (firings(&schedule, cursor, caller.host.db.clock().now())) }
                    }
                }
            }
        }
    }
}

/// Formats a setting's value as it is typed in a field, without quotes or brackets.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).join(", "),
        other => other.to_string(),
    }
}

/// The values that a setting may have, the default first. The list is empty if the value is typed freely.
fn choices(name: &str) -> &'static [&'static str] {
    match name {
        "on-dead" => &["hold", "continue"],
        "provider" => &["standard", "github", "stripe", "shopify", "slack"],
        "on-gap" => &["shift", "skip"],
        "on-repeat" => &["first", "second", "both"],
        "missed" => &["once", "all", "skip"],
        "overlap" => &["wait", "skip", "allow"],
        _ => &[],
    }
}

fn input(name: &str, value: Option<&str>) -> Markup {
    let choices = choices(name);
    let example = match name {
        "zone" => Some("Europe/Paris"),
        "every" | "backoff" | "timeout" | "jitter" | "offset" => Some("1m30s"),
        "start" | "end" | "since" => Some("2030-01-01T00:00:00Z"),
        "exclude" => Some("2030-12-25, 2030-12-26"),
        "headers" => Some("x-github-event"),
        "rate" => Some("100/s"),
        "dialect" => Some("unix, spring, quartz"),
        _ => None,
    };
    let kind = if matches!(name, "batch" | "concurrency" | "attempts" | "depth") { "number" } else { "text" };
    html! {
        @if choices.is_empty() {
            input
                id={ "setting-" (name) }
                name=(name)
                type=(kind)
                value=[value]
                data-list[matches!(name, "exclude" | "headers")]
                placeholder=[example.map(|example| format!("such as {example}"))]
                spellcheck="false"
                autocomplete="off";
        } @else {
            select id={ "setting-" (name) } name=(name) {
                option value="" selected[value.is_none()] {}
                @for &choice in choices {
                    option selected[value == Some(choice)] { (choice) }
                }
            }
        }
    }
}

/// Shows the firings that a patch would give, without storing the patch.
pub async fn preview(
    host: State,
    Path(name): Path<TriggerName>,
    JsonBody(patch): JsonBody<Map<String, Value>>,
) -> Result<Markup> {
    let mut trigger = lookup::trigger(&host, &name).await?;
    let old_rhythm = trigger.schedule().map(|schedule| schedule.rhythm);
    trigger.overrides = trigger.overrides.patched(patch)?;
    trigger.validate()?;
    let Some(schedule) = trigger.schedule() else { return Ok(html! {}) };
    let is_same_rhythm = old_rhythm.as_ref() == Some(&schedule.rhythm);
    let cursor = lookup::cursor(&host, &trigger).await?.filter(|_| is_same_rhythm);
    Ok(firings(&schedule, cursor, host.db.clock().now()))
}

/// Lists the next firings, and then those that the next two clock changes move, merge or repeat.
fn firings(schedule: &Schedule, cursor: Option<Timestamp>, now: Timestamp) -> Markup {
    let cron = if let Rhythm::Cron(cron) = &schedule.rhythm { Some(cron) } else { None };
    let marked = |at| cron?.entry_at(at).and_then(|entry| entry.mark.zip(entry.note));
    let after = if let Rhythm::Delay(_) = schedule.rhythm { cursor.unwrap_or(now) } else { now };
    let next = schedule.upcoming(cursor, after).take(FIRINGS).collect_vec();

    let clock_changes = std::iter::successors(schedule.zone.next_change(now), |&last| schedule.zone.next_change(last));
    let mut affected = Vec::new();
    if cron.is_some() {
        let margin = TimeDelta::hours(2);
        for change in clock_changes.take(2) {
            let near = schedule.upcoming(cursor, change - margin).take_while(|&at| at < change + margin);
            let unlisted = near.filter(|at| next.last().is_none_or(|last| at > last));
            affected.extend(unlisted.filter(|&at| marked(at).is_some()).take(2));
        }
    }

    let list = |times: &[Timestamp]| {
        html! {
            ol.firings {
                @for &at in times {
                    li {
                        (at.with_timezone(&schedule.zone.offset(at)).format("%a %Y-%m-%d %H:%M:%S %:z"))
                        small { (time(at)) }
                        @if let Some((mark, note)) = marked(at) {
                            small {
                                span.badge.warning { (mark) }
                                (note)
                            }
                        }
                    }
                }
            }
        }
    };
    html! {
        p {
            @if let Some(cron) = cron { (cron) } @else { "In " (schedule.zone) }
        }
        @for warning in cron.map(|cron| cron.warnings(now)).unwrap_or_default() {
            p { (badge("warning")) (warning) }
        }
        @if next.is_empty() {
            p.empty { "It never fires again." }
        } @else {
            (list(&next))
        }
        @if !affected.is_empty() {
            h3 { "When the clocks change" }
            (list(&affected))
        }
    }
}
