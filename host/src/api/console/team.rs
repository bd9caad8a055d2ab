//! Teams, with their plugins and grants.

use maud::{Markup, Render, html};

use super::{
    Result, job, parts,
    parts::{Action, approval, badge, may_develop, output, plugin_page, table, text},
};
use crate::{
    api::extract::Path,
    domain::{access::grant::Grants, trigger::BUILT_IN_PLUGIN},
    protocol::{page::ByName, plugin::PluginStatus, team::Team},
    service::{
        access::{grants, teams},
        change::Caller,
        plugins,
    },
};

pub async fn list(caller: Caller) -> Result<Markup> {
    let teams = teams::list(&caller, &ByName::default()).await?;
    let row = |Team { name }| {
        let delete = Action {
            confirm: Some("Delete this team and its tokens?"),
            ..Action::new("Delete", format!("DELETE /v1/teams/{name}"), "The team is deleted.")
        };
        [
            html! {
                a href={ "/teams/" (name) } { (name) }
            },
            text((caller.is_admin() && name != "default").then_some(delete)),
        ]
    };
    let content = html! {
        h1 { "Teams" }
        section { (table(["Team", ""], teams.into_iter().map(row), "")) }
        @if caller.is_admin() {
            section {
                h2 { "New team" }
                form data-api="POST /v1/teams" data-then="/teams/{name}" {
                    label {
                        "Name"
                        input name="name" required;
                    }
                    button.primary { "Create" }
                    (output())
                }
            }
        }
    };
    Ok(super::page::page(&caller, &[], "Teams", content))
}

pub async fn page(caller: Caller, Path(team): Path<String>) -> Result<Markup> {
    let plugins = plugins::list(&caller.host, &team, &ByName::default()).await?;
    let grants = grants::of_team(&caller.host, &team).await?;
    let may_develop = may_develop(&caller, &team);
    let row = |plugin: &PluginStatus| {
        let name = html! {
            a href=(plugin_page(&team, &plugin.name)) { (plugin.name) }
        };
        [
            name,
            plugin_badges(plugin),
            text(plugin.active.as_ref().map(|active| active.version)),
            plugin.triggers.len().render(),
        ]
    };
    let content = html! {
        div.heading {
            h1 { (team) }
            a href={ "/teams/" (team) "/audit" } { "The team's audit log" }
        }
        section {
            h2 { "Plugins" }
            (table(
                ["Plugin", "State", "Version", "Triggers"],
                plugins.iter().map(row),
                "The team has no plugin yet. Upload a component here, or run `tickhost deploy`.",
            ))
        }
        @if may_develop { (upload(&caller, &team)) }
        @if caller.is_admin() && caller.host.config.sql_jobs { (job::new(&team)) }
        section {
            h2 { "Grants" }
            (parts::grants(
                &grants,
                "Its plugins may reach nothing yet. An admin grants what a plugin needs by approving it.",
            ))
            @if caller.is_admin() { (grants_editor(&team, &grants)) }
        }
        section {
            h2 { "Notices" }
            @if plugins.iter().any(|plugin| plugin.name == BUILT_IN_PLUGIN) {
                p {
                    "Once a URL is named, it is told of dead tasks and overdue schedules, through "
                    a href=(plugin_page(&team, BUILT_IN_PLUGIN)) { "the host's own plugin" }
                    "."
                }
            } @else {
                p.quiet { "Name a URL, and it is told of dead tasks and overdue schedules." }
            }
            @if may_develop {
                form data-api={ "PUT /v1/teams/" (team) "/notices" } data-done="The URL is saved." {
                    label.grow {
                        "URL"
                        input name="url" type="url" autocomplete="off" required;
                    }
                    (approval(&caller, "its origin"))
                    button { "Save" }
                    (output())
                }
            }
        }
    };
    Ok(super::page::page(&caller, &[("Teams", "/teams")], &team, content))
}

pub fn plugin_badges(plugin: &PluginStatus) -> Markup {
    html! {
        @if plugin.disabled {
            (badge("disabled"))
        } @else if plugin.problem.is_some() {
            (badge("broken"))
        } @else if plugin.active.is_some() {
            (badge("active"))
        }
        @if plugin.waiting.is_some() {
            (badge("waiting"))
        } @else if plugin.active.is_none() {
            (badge("staged"))
        }
    }
}

pub fn upload(caller: &Caller, team: &str) -> Markup {
    html! {
        section #upload {
            h2 { "Upload" }
            form data-api={ "POST /v1/teams/" (team) "/plugins" } data-then=(plugin_page(team, "{name}")) {
                label.grow {
                    "Component"
                    input name="component" type="file" accept=".wasm" required;
                }
                (approval(caller, "whatever it asks for"))
                button.primary { "Upload" }
                (output())
            }
        }
    }
}

fn grants_editor(team: &str, grants: &Grants) -> Markup {
    html! {
        details #grants-editor {
            summary { "Edit" }
            form
                data-api={ "PUT /v1/teams/" (team) "/grants" }
                data-if-match=(grants.tag())
                data-done="The grants are saved."
            {
                label.wide {
                    "Grants, as JSON"
                    textarea name="grants" data-in="body" rows="16" spellcheck="false" {
                        (format!("{:#}", serde_json::json!(grants)))
                    }
                }
                button { "Save" }
                (output())
            }
        }
    }
}
