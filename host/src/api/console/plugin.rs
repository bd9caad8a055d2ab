//! One plugin: its triggers, versions, settings and state machines.

use maud::{Markup, Render, html};

use super::{
    Result, machine, parts,
    parts::{
        Action, approval, badge, may_develop, number, output, plugin_page, private_network, table, text, time, when,
    },
    team,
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

const VERSIONS: u32 = 20;

pub async fn page(caller: Caller, Path(name): Path<PluginName>) -> Result<Markup> {
    let (host, page) = (&*caller.host, plugin_page(&name.team, &name.plugin));
    let (plugin, api, now) = (plugins::show(host, &name).await?, format!("/v1{page}"), host.db.clock().now());
    let (versions, settings) =
        (plugins::versions(host, &name, i64::MAX, VERSIONS).await?, settings::list(host, &name).await?);
    let (may_develop, has_code) = (may_develop(&caller, &name.team), name.plugin != BUILT_IN_PLUGIN);
    let trigger = |TriggerStatus { name, kind, retired, policy, health, .. }: &TriggerStatus| {
        [
            html! {
                a href={ (page) "/triggers/" (name) } { (name) }
            },
            kind.render(),
            parts::standing(*retired, policy.paused, &health.troubles),
            number(health.outstanding()).render(),
            text(health.last_success.map(|at| when(at, now))),
            text(health.next.filter(|_| !policy.paused).map(|at| when(at, now))),
        ]
    };
    let active = plugin.active.as_ref().map(|active| active.version);
    let version = |VersionStatus { version, digest, uploaded_at, needs }: &VersionStatus| {
        let activate =
            Action::new("Activate", format!("POST {api}/versions/{version}/activate"), "The version is chosen.");
        [
            html! {
                (version)
                " "
                @if Some(*version) == active { (badge("active")) } @else if !needs.is_empty() {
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
            h1 { (plugin.name) " " (team::standing(&plugin)) }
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
            ({
                table(
                    ["Trigger", "Kind", "State", "Backlog", "Last success", "Next"],
                    plugin.triggers.iter().map(trigger),
                    "Its triggers show here once a version is active.",
                )
            })
        }
        @if !settings.is_empty() { (self::settings(&caller, &api, &settings, may_develop)) }
        @let machines = plugins::machines(host, &name).await?;
        @if !machines.is_empty() {
            section {
                h2 { "State machines" }
                div.machines {
                    @for (column, machine) in &machines { (machine::draw(column, machine)) }
                }
            }
        }
        @if has_code {
            section #versions {
                h2 { "Versions" }
                ({
                    table(
                        ["Version", "Uploaded", "SHA-256", ""],
                        versions.iter().map(version),
                        "",
                    )
                })
            }
            @if may_develop { (team::upload(&caller, &name.team)) }
        }
    };
    Ok(super::page::page(&caller, &[(&name.team, &format!("/teams/{}", name.team))], &name.plugin, content))
}

fn actions(api: &str, disabled: bool, has_other_version: bool) -> Markup {
    let (label, body, done) = match disabled {
        true => ("Enable", r#"{"disabled":false}"#, "It is enabled."),
        false => ("Disable", r#"{"disabled":true}"#, "It is disabled."),
    };
    html! {
        div.actions {
            @if has_other_version {
                ({
                    Action::new(
                        "Roll back",
                        format!("POST {api}/rollback"),
                        "The version before is chosen.",
                    )
                })
            }
            ({
                Action {
                    body: Some(body),
                    ..Action::new(label, format!("PATCH {api}"), done)
                }
            })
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
        let hint =
            if !secret { default.as_deref() } else { Some(if *set { "set, and never shown" } else { "not set" }) };
        let value = html! {
            @if may_set {
                input
                    id={ "setting-" (name) }
                    name=(name)
                    type=(if *secret { "password" } else { "text" })
                    value=[value]
                    placeholder=[hint]
                    autocomplete="off";
            } @else { (text(value.as_deref().or(hint))) }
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
