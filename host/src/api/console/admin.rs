//! Tokens and the audit log.

use itertools::Itertools;
use maud::{Markup, Render, html};
use serde::Deserialize;

use super::{
    Result,
    parts::{Action, output, query, table, text, time},
};
use crate::{
    api::extract::{Path, Query},
    domain::{
        access::token::{Resource, Token},
        excerpt,
    },
    protocol::{
        audit::{AuditEntry, AuditPage},
        page::ByName,
    },
    service::{
        access::{audit, teams, tokens},
        change::Caller,
    },
};

const PAGE: u32 = 50;

pub async fn tokens(caller: Caller) -> Result<Markup> {
    let all = tokens::list(&caller.host, &ByName::default()).await?;
    let teams = teams::list(&caller, &ByName::default()).await?;
    let row = |Token { name, role, team, plugin, trigger, expires_at }| {
        let revoke = Action {
            confirm: Some("Revoke this token at once?"),
            ..Action::new("Revoke", format!("DELETE /v1/tokens/{name}"), "The token is revoked.")
        };
        [
            name.render(),
            <&str>::from(role).render(),
            [team, plugin, trigger].into_iter().flatten().join("/").render(),
            expires_at.map_or("never".render(), time),
            text((name != caller.token.name).then_some(revoke)),
        ]
    };
    let content = html! {
        h1 { "Tokens" }
        section { (table(["Token", "Role", "For", "Expires", ""], all.into_iter().map(row), "")) }
        section {
            h2 { "New token" }
            p.quiet { "An admin's or monitor's token has no team. An intake token also names a plugin and a trigger." }
            form data-api="POST /v1/tokens" data-done="Its secret, shown only this once: {secret}" data-stays {
                label {
                    "Name"
                    input name="name" required;
                }
                label {
                    "Role"
                    select name="role" {
                        @for role in ["viewer", "developer", "intake", "monitor", "admin"] {
                            option { (role) }
                        }
                    }
                }
                label {
                    "Team"
                    select name="team" {
                        @for team in &teams {
                            option { (team.name) }
                        }
                        option value="" { "none" }
                    }
                }
                label {
                    "Plugin"
                    input name="plugin";
                }
                label {
                    "Trigger"
                    input name="trigger";
                }
                label {
                    "Expires at"
                    input name="expires-at" placeholder="never";
                }
                button.primary { "Create" }
                (output())
            }
        }
    };
    Ok(super::page::page(&caller, &[], "Tokens", content))
}

#[derive(Deserialize)]
pub struct View {
    #[serde(default)]
    actor: String,
    #[serde(default)]
    action: String,
    before: Option<i64>,
}

/// The page of the audit log: one team's entries if the path names a team, and otherwise all.
pub async fn audit(
    caller: Caller,
    Path(Resource { team, .. }): Path<Resource>,
    Query(view): Query<View>,
) -> Result<Markup> {
    let non_blank = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
    let actor = non_blank(&view.actor);
    let action = non_blank(&view.action);
    let selection = AuditPage { actor: actor.clone(), action: action.clone(), before: view.before, limit: Some(PAGE) };
    let entries = audit::list(&caller.host, team.as_deref(), selection).await?;
    let row = |AuditEntry { id, at, actor, action, subject, detail }: &AuditEntry| {
        let compact = detail.to_string();
        let detail = html! {
            @if compact.len() > 80 {
                details id={ "entry-" (id) } {
                    summary {
                        code { (excerpt(&compact, 60)) "…" }
                    }
                    pre { (format!("{detail:#}")) }
                }
            } @else if !detail.is_null() {
                code { (compact) }
            }
        };
        [time(*at), actor.render(), action.render(), subject.render(), detail]
    };
    let content = html! {
        h1 {
            "Audit log"
            @if let Some(team) = &team { " of " (team) }
        }
        section {
            form {
                label {
                    "By token"
                    input name="actor" value=(view.actor);
                }
                label {
                    "Action"
                    input name="action" value=(view.action) placeholder="such as plugin.activate";
                }
                button { "Filter" }
            }
            (table(
                ["When", "By", "Action", "Subject", "Detail"],
                entries.iter().map(row),
                "No change fits. Each upload, edit and grant shows here.",
            ))
            @if let Some(last) = entries.get(PAGE as usize - 1) {
                @let older = query([("actor", actor), ("action", action), ("before", Some(last.id.to_string()))]);
                p {
                    a href=(older) { "Older entries" }
                }
            }
        }
    };
    Ok(super::page::page(&caller, &[], "Audit log", content))
}
