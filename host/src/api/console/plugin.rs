//! One plugin: its triggers, versions, settings and state machines.

use maud::{Markup, Render, html};

use super::{
    Result, parts,
    parts::{
        Action, approval, badge, may_develop, number, output, plugin_page, private_network, table, text, time, when,
    },
    state_machine, team,
};
use crate::{
    api::extract::Path,
    domain::trigger::BUILT_IN_PLUGIN,
    protocol::{
        plugin::{PluginName, VersionStatus, Waiting},
        setting::SettingStatus,
        trigger::TriggerStatus,
    },
    service::{change::Caller, plugins, plugins::settings},
};

/// How many versions the page lists.
const VERSIONS: u32 = 20;

pub async fn page(caller: Caller, Path(name): Path<PluginName>) -> Result<Markup> {
    let host = &*caller.host;
    let page = plugin_page(&name.team, &name.plugin);
    let api = format!("/v1{page}");
    let plugin = plugins::show(host, &name).await?;
    let now = host.db.clock().now();
    let versions = plugins::versions(host, &name, i64::MAX, VERSIONS).await?;
    let settings = settings::list(host, &name).await?;
    let machines = plugins::machines(host, &name).await?;
    let may_develop = may_develop(&caller, &name.team);
    let has_code = name.plugin != BUILT_IN_PLUGIN;

    let trigger_row = |TriggerStatus { name, kind, retired, policy, health, .. }: &TriggerStatus| {
        [
            html! {
                a href={ (page) "/triggers/" (name) } { (name) }
            },
            kind.render(),
            parts::trigger_badges(*retired, policy.paused, &health.troubles),
            number(health.outstanding()).render(),
            text(health.last_success.map(|at| when(at, now))),
            text(health.next.filter(|_| !policy.paused).map(|at| when(at, now))),
        ]
    };
    let active = plugin.active.as_ref().map(|active| active.version);
    let version_row = |VersionStatus { version, digest, uploaded_at, needs }: &VersionStatus| {
        let activate =
            Action::new("Activate", format!("POST {api}/versions/{version}/activate"), "The version is chosen.");
        [
            html! {
                (version)
                " "
                @if Some(*version) == active {
                    (badge("active"))
                } @else if !needs.is_empty() {
                    (badge("needs-approval"))
                }
            },
            time(*uploaded_at),
            html! {
                code title=(digest) { (digest.get(..12).unwrap_or(digest)) }
            },
            text((may_develop && Some(*version) != active).then_some(activate)),
        ]
    };
    let content = html! {
        div.heading {
            h1 { (plugin.name) " " (team::plugin_badges(&plugin)) }
            @if may_develop { (actions(&api, plugin.disabled, versions.len() > 1 && active.is_some())) }
        }
        ul.troubles {
            @if let Some(problem) = &plugin.problem {
                li {
                    (badge("broken"))
                    span { (problem) }
                }
            }
            @for cascade in &plugin.cascades {
                li {
                    (badge("warning"))
                    span { (cascade) }
                }
            }
        }
        @if let Some(waiting) = &plugin.waiting { (self::waiting(&caller, &api, waiting)) }
        section #triggers data-live {
            h2 { "Triggers" }
            (table(
                ["Trigger", "Kind", "State", "Backlog", "Last success", "Next"],
                plugin.triggers.iter().map(trigger_row),
                "Its triggers show here once a version is active.",
            ))
        }
        @if !settings.is_empty() { (self::settings(&caller, &api, &settings, may_develop)) }
        @if !machines.is_empty() {
            section {
                h2 { "State machines" }
                div.machines {
                    @for (column, machine) in &machines { (state_machine::draw(column, machine)) }
                }
            }
        }
        @if has_code {
            section #versions {
                h2 { "Versions" }
                (table(["Version", "Uploaded", "SHA-256", ""], versions.iter().map(version_row), ""))
            }
            @if may_develop { (team::upload(&caller, &name.team)) }
        }
    };
    let team_page = format!("/teams/{}", name.team);
    Ok(super::page::page(&caller, &[(&name.team, &team_page)], &name.plugin, content))
}

fn actions(api: &str, disabled: bool, has_other_version: bool) -> Markup {
    let (label, body, done) = match disabled {
        true => ("Enable", r#"{"disabled":false}"#, "It is enabled."),
        false => ("Disable", r#"{"disabled":true}"#, "It is disabled."),
    };
    let roll_back = Action::new("Roll back", format!("POST {api}/rollback"), "The version before is chosen.");
    let toggle = Action { body: Some(body), ..Action::new(label, format!("PATCH {api}"), done) };
    html! {
        div.actions {
            @if has_other_version { (roll_back) }
            (toggle)
        }
    }
}

fn waiting(caller: &Caller, api: &str, Waiting { version, reason }: &Waiting) -> Markup {
    let VersionStatus { version, needs, .. } = version;
    html! {
        section #waiting.notable {
            h2 { "Version " (version) " is waiting" }
            @if needs.is_empty() {
                p { (reason) }
            } @else {
                p { "It needs an admin's approval, because it asks for more than the team is granted:" }
                (parts::grants(needs, ""))
                @if caller.is_admin() {
                    form
                        data-api={ "POST " (api) "/versions/" (version) "/activate?approve=true" }
                        data-done="It is approved."
                    {
                        @if !needs.origins.is_empty() { (private_network()) }
                        button.primary { "Approve" }
                        (output())
                    }
                }
            }
        }
    }
}

fn settings(caller: &Caller, api: &str, settings: &[SettingStatus], may_set: bool) -> Markup {
    let row = |SettingStatus { name, description, secret, set, value, default }: &SettingStatus| {
        let hint = match (*secret, *set) {
            (false, _) => default.as_deref(),
            (true, true) => Some("set, and never shown"),
            (true, false) => Some("not set"),
        };
        let value = html! {
            @if may_set {
                input
                    id={ "setting-" (name) }
                    name=(name)
                    type=(if *secret { "password" } else { "text" })
                    value=[value]
                    placeholder=[hint]
                    autocomplete="off";
            } @else {
                (text(value.as_deref().or(hint)))
            }
        };
        [
            html! {
                label for={ "setting-" (name) } { (name) }
                small { (description) }
            },
            value,
        ]
    };
    html! {
        section #settings {
            h2 { "Settings" }
            form.block data-api={ "PATCH " (api) "/settings" } data-changes data-done="The settings are saved." {
                (table(["Setting", "Value"], settings.iter().map(row), ""))
                @if may_set {
                    div.actions {
                        (approval(caller, "the origins of its URLs"))
                        button { "Save" }
                    }
                    (output())
                }
            }
        }
    }
}
