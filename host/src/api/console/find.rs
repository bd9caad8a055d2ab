//! The page that shows what has happened to one key.

use axum::http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::{
    Problem, Result, parts,
    parts::{badge, may_develop, plugin_page, query, table, text, when},
    tasks::task_actions,
};
use crate::{
    api::extract::Query,
    domain::{
        task::finding::{Finding, Status},
        time::Timestamp,
    },
    protocol::{page::ByName, search::Search},
    service::{access::teams, change::Caller, tasks::search},
};

#[derive(Deserialize)]
pub struct View {
    team: Option<String>,
    #[serde(default)]
    key: String,
    before: Option<i64>,
}

pub async fn page(caller: Caller, Query(View { team, key, before }): Query<View>) -> Result<Markup> {
    let host = &*caller.host;
    let teams = teams::list(&caller, &ByName::default()).await?;
    let team = team.or(caller.token.team.clone()).unwrap_or("default".into());
    if !parts::may_view(&caller, &team) {
        return Err(Problem::new(StatusCode::FORBIDDEN, "the token is for another team"));
    }
    let search = Search { key: key.trim().to_owned(), plugin: None, trigger: None, before };
    let found = if search.key.is_empty() { None } else { Some(search::run(host, &team, &search).await?) };
    let now = host.db.clock().now();
    let may_act = may_develop(&caller, &team);
    let older_page = |older: i64| {
        query([("team", Some(team.clone())), ("key", Some(key.clone())), ("before", Some(older.to_string()))])
    };
    let content = html! {
        h1 { "Find by key" }
        section {
            form action="/find" role="search" {
                label {
                    "Team"
                    select name="team" {
                        @for one in &teams {
                            option selected[one.name == team] { (one.name) }
                        }
                    }
                }
                label.grow {
                    "Key"
                    input name="key" type="search" value=(key) required autofocus[key.is_empty()];
                }
                button.primary { "Find" }
            }
            p.quiet {
                "A row's key, such as an auction's id; a timer's key; an event's order key; \
                 or the time of a schedule's occurrence, such as "
                code { (now.format("%Y-%m-%dT02:00:00Z")) }
                "."
            }
        }
        @if let Some(found) = found {
            @let empty = match found.older {
                Some(_) => "Nothing so far.",
                None => {
                    "No task or record has that key, and no row with it fits a deadline's filter. \
                     Check the team, and the row itself."
                }
            };
            // A later page has only records, which do not change.
            section #findings data-live[before.is_none()] {
                @for warning in &found.warnings {
                    p { (badge("warning")) (warning) }
                }
                @let rows = found.findings.iter().map(|finding| row(finding, &team, may_act, now));
                (table(["Trigger", "Status", "When", "Attempts", "Reason", ""], rows, empty))
                @if let Some(older) = found.older {
                    p {
                        a href=(older_page(older)) { "Search older records" }
                    }
                }
            }
        }
    };
    Ok(super::page::page(&caller, &[], "Find", content))
}

fn row(finding: &Finding, team: &str, may_act: bool, now: Timestamp) -> [Markup; 6] {
    let page = format!("{}/triggers/{}", plugin_page(team, &finding.plugin), finding.trigger);
    let is_failing = matches!(finding.status, Status::Dead | Status::Retrying);
    let actions = finding.task.filter(|_| may_act && is_failing).map(|id| task_actions(&format!("/v1{page}"), id));
    [
        html! {
            a href=(page) { (finding.plugin) "/" (finding.trigger) }
        },
        html! {
            (badge(finding.status))
            small {
                @if let Some(run) = finding.run { "in run " (run) } @else { "now" }
            }
        },
        when(finding.at, now),
        text(finding.attempts),
        html! {
            (text(finding.reason.as_ref()))
            (text(finding.run.map(|run| parts::log(run, finding.log.as_deref()))))
        },
        text(actions),
    ]
}
