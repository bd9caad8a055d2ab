//! Small pieces that many pages have. `console.js` says what a form's attributes mean.

use chrono::TimeDelta;
use itertools::Itertools;
use maud::{Markup, Render, html};

use crate::{
    domain::{
        access::{
            grant::Grants,
            token::{Need, Resource},
        },
        time::{Timestamp, moment},
        trigger::{Trigger, health::Trouble},
    },
    service::change::Caller,
};

pub fn plugin_page(team: &str, plugin: &str) -> String {
    format!("/teams/{team}/plugins/{plugin}")
}

/// The path of a trigger's page. With `/v1` before it, a page's path is that of its subject in the API.
pub fn trigger_page(Trigger { owner, name, .. }: &Trigger) -> String {
    format!("{}/triggers/{name}", plugin_page(&owner.team, &owner.plugin))
}

/// Builds a query string from the parameters that have a value.
pub fn query<const N: usize>(pairs: [(&str, Option<String>); N]) -> String {
    let given = pairs.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let encoded = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    format!("?{encoded}")
}

pub fn may_view(caller: &Caller, team: &str) -> bool {
    may(caller, Need::View, team)
}

/// Whether to show a developer's controls. The API still checks each request that they make.
pub fn may_develop(caller: &Caller, team: &str) -> bool {
    may(caller, Need::Develop, team)
}

fn may(caller: &Caller, need: Need, team: &str) -> bool {
    let resource = Resource { team: Some(team.to_owned()), ..Resource::default() };
    caller.token.allows(need, &resource)
}

pub fn time(at: Timestamp) -> Markup {
    html! {
        time datetime=(at.to_rfc3339()) { (moment(at)) }
    }
}

/// Shows how far `at` is from now, with the time itself below that.
pub fn when(at: Timestamp, now: Timestamp) -> Markup {
    let distance = length((at - now).abs().max(TimeDelta::seconds(1)));
    html! {
        span.when {
            @if at > now { "in " (distance) } @else { (distance) " ago" }
            small { (time(at)) }
        }
    }
}

/// Formats a duration in the largest unit that leaves a number of two or more.
pub fn length(delta: TimeDelta) -> String {
    let units = [(delta.num_days(), "d"), (delta.num_hours(), "h"), (delta.num_minutes(), "min")];
    match units.into_iter().find(|(count, _)| *count >= 2) {
        Some((count, unit)) => format!("{count} {unit}"),
        None if delta.num_seconds() >= 1 => format!("{} s", delta.num_seconds()),
        None => format!("{} ms", delta.num_milliseconds()),
    }
}

/// Formats a count with commas between its thousands.
pub fn number(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev();
    groups.map(String::from_utf8_lossy).join(",")
}

/// A badge with a status word. The word is also its class, by which the style sheet colours it.
pub fn badge(word: impl Into<&'static str>) -> Markup {
    let word = word.into();
    html! {
        span.badge.(word) { (word.replace('-', " ")) }
    }
}

/// The badges for a trigger's state and for each of its troubles.
pub fn trigger_badges(retired: bool, paused: bool, troubles: &[Trouble]) -> Markup {
    html! {
        @if retired {
            (badge("retired"))
        } @else if paused {
            (badge("paused"))
        } @else if troubles.is_empty() {
            (badge("ok"))
        }
        @for trouble in troubles { (badge(trouble.kind)) }
    }
}

/// A table, or the text `empty` if there are no rows. On a phone each row becomes a card.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [Markup; N]>, empty: &str) -> Markup {
    let mut rows = rows.into_iter().peekable();
    html! {
        @if rows.peek().is_none() {
            p.empty { (empty) }
        } @else {
            table {
                thead {
                    tr {
                        @for heading in headings {
                            th scope="col" { (heading) }
                        }
                    }
                }
                tbody {
                    @for row in rows {
                        tr {
                            @for (heading, cell) in headings.iter().zip(row) {
                                td data-label=(heading) {
                                    div { (cell) }
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

/// A cell of text, or an empty one.
pub fn text(text: Option<impl Render>) -> Markup {
    html! {
        @if let Some(text) = text { (text) }
    }
}

/// The element in which a form shows why it was refused.
pub fn output() -> Markup {
    html! {
        output role="alert" {}
    }
}

/// A button that makes one request.
pub struct Action<'a> {
    pub label: &'a str,
    /// A method and a path.
    pub request: String,
    pub body: Option<&'a str>,
    /// The message to show on success.
    pub done: &'a str,
    /// A question to ask first.
    pub confirm: Option<&'a str>,
}

impl<'a> Action<'a> {
    pub fn new(label: &'a str, request: String, done: &'a str) -> Self {
        Self { label, request, body: None, done, confirm: None }
    }
}

impl Render for Action<'_> {
    fn render(&self) -> Markup {
        let Self { label, request, body, done, confirm } = self;
        html! {
            form.action data-api=(request) data-body=[body] data-done=(done) data-confirm=[confirm] {
                button.danger[confirm.is_some()] { (label) }
                (output())
            }
        }
    }
}

/// The boxes with which an admin grants what a request needs.
pub fn approval(caller: &Caller, what: &str) -> Markup {
    html! {
        @if caller.is_admin() {
            label.check {
                input type="checkbox" name="approve" data-in="query";
                "Grant "
                (what)
            }
            (private_network())
        }
    }
}

pub fn private_network() -> Markup {
    html! {
        label.check {
            input type="checkbox" name="private" data-in="query";
            "Allow private addresses"
        }
    }
}

/// A table of grants, with a row for each right.
pub fn grants(grants: &Grants, empty: &str) -> Markup {
    let tables = grants.tables.iter().flat_map(|(table, accesses)| {
        accesses.iter().map(move |(access, columns)| (access.to_string(), table.clone(), columns.iter().join(", ")))
    });
    let plain = |right: &str, name: String| (right.to_owned(), name, String::new());
    let functions = grants.functions.iter().map(|name| plain("call", name.clone()));
    let origins = grants.origins.iter().map(|origin| plain("reach", origin.to_string()));
    let private_origins =
        grants.private_origins.iter().map(|origin| plain("reach, at private addresses too", origin.to_string()));
    let rights = tables.chain(functions).chain(origins).chain(private_origins);
    let row = |(right, subject, columns): (String, String, String)| {
        [right.render(), html! { code { (subject) } }, columns.render()]
    };
    table(["May", "What", "Columns"], rights.map(row), empty)
}

/// A run's log, which stays open while the page is refreshed.
pub fn log(id: i64, log: Option<&str>) -> Markup {
    html! {
        @if let Some(log) = log {
            details id={ "log-" (id) } {
                summary { "Log" }
                pre { (log) }
            }
        }
    }
}
