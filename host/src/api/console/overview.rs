//! The overview page: what needs attention, what has run and will, and on which hosts.

use chrono::TimeDelta;
use itertools::Itertools;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Result,
    parts::{badge, length, number, plugin_page, table, trigger_badges, trigger_page, when},
    plots,
    plots::Last,
};
use crate::{
    api::extract::Query,
    domain::{
        excerpt,
        time::Timestamp,
        trigger::{Source, Trigger, health::Health},
    },
    host::health,
    protocol::{
        host::{HostStatus, LeaseStatus},
        plugin::Waiting,
    },
    service::{change::Caller, hosts, plugins, tasks::history},
    store::plugin::Plugin,
};

const TIMELINES_PER_PAGE: usize = 20;
const MAX_TROUBLES: usize = 50;

#[derive(Deserialize)]
pub struct View {
    #[serde(default)]
    last: Last,
    #[serde(default)]
    skip: usize,
}

pub async fn page(caller: Caller, Query(View { last, skip }): Query<View>) -> Result<Markup> {
    let host = &*caller.host;
    let team = caller.token.team.as_deref();
    let mut triggers = health::of_team(host, team).await?;
    let waiting = plugins::waiting(host, team).await?;
    triggers.retain(|(trigger, health)| {
        let is_finished = trigger.retired && health.tasks.is_empty();
        *trigger.source() != Source::Open && !is_finished
    });
    // Triggers that have troubles come first.
    triggers.sort_by_cached_key(|(trigger, health)| (health.troubles.is_empty(), trigger.to_string()));

    let now = host.db.clock().now();
    let mut timelines = Vec::new();
    for (trigger, health) in triggers.iter().skip(skip).take(TIMELINES_PER_PAGE) {
        let history = history::of(host, trigger, last.span(), TimeDelta::zero()).await?;
        let drawing = plots::timeline(trigger, health, &history);
        timelines.push(timeline(trigger, health, drawing, now));
    }
    let hosts = if caller.is_admin() { Some(hosts::list(host).await?) } else { None };
    let shown = skip.saturating_add(timelines.len());
    let total = triggers.len();
    let content = html! {
        h1 { "Overview" }
        section #attention data-live {
            h2 { "Needs attention" }
            (attention(&triggers, &waiting))
        }
        section #timelines data-live {
            div.heading {
                h2 { "Triggers" }
                (last.picker())
            }
            @if triggers.is_empty() {
                p.empty {
                    "No plugin is active yet. Upload one on "
                    a href={ "/teams/" (team.unwrap_or("default")) } { "the team's page" }
                    ", or start with "
                    code { "tickhost new" }
                    " and "
                    code { "tickhost deploy" }
                    "."
                }
            } @else {
                div.lane.scale {
                    div {}
                    (last.axis())
                    div.quiet { "Last success" }
                    div.quiet { "Next" }
                }
                @for timeline in timelines { (timeline) }
                (plots::legend())
            }
            @if total > TIMELINES_PER_PAGE {
                nav.pages aria-label="Pages" {
                    @if skip > 0 {
                        a href={ "?last=" (last) "&skip=" (skip.saturating_sub(TIMELINES_PER_PAGE)) } { "Previous" }
                    }
                    span.quiet { (shown.min(total)) " of " (total) }
                    @if shown < total {
                        a href={ "?last=" (last) "&skip=" (shown) } { "Next" }
                    }
                }
            }
        }
        @if let Some(hosts) = hosts {
            section #hosts data-live {
                h2 { "Hosts" }
                (self::hosts(&hosts, now))
            }
        }
    };
    Ok(super::page::page(&caller, &[], "Overview", content))
}

fn attention(triggers: &[(Trigger, Health)], waiting: &[(Plugin, Waiting)]) -> Markup {
    let troubles =
        triggers.iter().flat_map(|(trigger, health)| health.troubles.iter().map(move |trouble| (trigger, trouble)));
    let troubles = troubles.sorted_by_key(|(_, trouble)| trouble.kind).collect_vec();
    html! {
        @if troubles.is_empty() && waiting.is_empty() {
            p.empty { "Nothing is late, failing, backed up or waiting for approval." }
        }
        ul.troubles {
            @for (trigger, trouble) in troubles.iter().take(MAX_TROUBLES) {
                li {
                    (badge(trouble.kind))
                    a href=(trigger_page(trigger)) { (trigger) }
                    span { (excerpt(&trouble.detail, 300)) }
                }
            }
            @if troubles.len() > MAX_TROUBLES {
                li.quiet { "And " (troubles.len() - MAX_TROUBLES) " more. Their triggers come first below." }
            }
            @for (plugin, Waiting { version, reason }) in waiting {
                li {
                    (badge("waiting"))
                    a href=(plugin_page(&plugin.team, &plugin.name)) { (plugin) }
                    span {
                        "version "
                        (version.version)
                        @if version.needs.is_empty() { ": " (reason) } @else { " needs an admin's approval" }
                    }
                }
            }
        }
    }
}

fn timeline(trigger: &Trigger, health: &Health, drawing: Markup, now: Timestamp) -> Markup {
    let paused = trigger.policy().paused;
    let backlog = health.outstanding();
    html! {
        div.lane {
            div {
                a href=(trigger_page(trigger)) {
                    span.quiet { (trigger.owner.team) "/" (trigger.owner.plugin) "/" }
                    (trigger.name)
                }
                small { (trigger_badges(trigger.retired, paused, &health.troubles)) (trigger.source()) }
            }
            (drawing)
            div data-label="Last success" {
                @if let Some(at) = health.last_success {
                    (when(at, now))
                } @else {
                    span.quiet { "none" }
                }
            }
            div data-label="Next" {
                @if let Some(at) = health.next.filter(|_| !paused) {
                    (when(at, now))
                } @else if backlog > 0 {
                    (number(backlog))
                    " waiting"
                } @else {
                    span.quiet { "nothing due" }
                }
            }
        }
    }
}

fn hosts(hosts: &[HostStatus], now: Timestamp) -> Markup {
    let row = |HostStatus { presence, silent, leases }: &HostStatus| {
        let leases = html! {
            @if leases.is_empty() {
                span.quiet { "none" }
            }
            @for lease in leases { (lease_line(lease, now)) }
        };
        let name = html! {
            (presence.name)
            " "
            (badge(if *silent { "silent" } else { "ok" }))
        };
        let version = html! { (presence.version) };
        [name, version, when(presence.started_at, now), when(presence.seen_at, now), leases]
    };
    table(["Host", "Version", "Started", "Checked in", "Leases"], hosts.iter().map(row), "No host has checked in.")
}

fn lease_line(lease: &LeaseStatus, now: Timestamp) -> Markup {
    html! {
        div {
            (lease.trigger)
            ": "
            (number(lease.tasks as u64))
            @if lease.tasks == 1 { " task for " } @else { " tasks for " }
            (length(now - lease.taken_at))
            @if let Some(end) = lease.expires_at {
                @if end > now { ", " (length(end - now)) " left" } @else { ", run out" }
            }
        }
    }
}
