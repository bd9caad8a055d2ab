//! Teams, grants, settings and overrides as one document, which can be kept in git.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{
    Error, Result,
    access::teams,
    change::{Caller, Change},
    plugins,
    plugins::{PluginName, install, settings},
    triggers,
    triggers::{additions, additions::Addition},
};
use crate::{
    db::Conn,
    domain::{
        access::grant::{Approval, Grants},
        check_name, invalid, require,
        trigger::{Source, chosen_source::ChosenSource, settings::Settings},
    },
    host::{Host, plugin_cache, plugin_cache::LoadedPlugin},
    store,
    store::plugin::Plugin,
};

/// Teams and plugins that it does not name are left as they are.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Configuration {
    teams: BTreeMap<String, TeamSetup>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct TeamSetup {
    /// Without it, they are left as they are.
    grants: Option<Grants>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    plugins: BTreeMap<String, PluginSetup>,
}

/// Settings and overrides that it does not name are removed. Secrets and added triggers never are.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct PluginSetup {
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    settings: Map<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    added: BTreeMap<String, Added>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    triggers: BTreeMap<String, Settings>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Added {
    handler: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<ChosenSource>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Report {
    changes: Vec<Difference>,
    /// What was left undone, and what will stop.
    notes: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
struct Difference {
    path: String,
    before: Value,
    after: Value,
}

pub async fn export(host: &Host) -> Result<Configuration> {
    read(&mut host.db.read().await?).await
}

async fn read(conn: &mut Conn) -> Result<Configuration> {
    let mut configuration = Configuration::default();
    for (id, name) in store::team::list(conn).await? {
        let mut team = TeamSetup { grants: Some(store::team::grants(conn, id).await?), ..TeamSetup::default() };
        for plugin in store::plugin::list(conn, id).await? {
            team.plugins.insert(plugin.name.clone(), read_plugin(conn, &plugin).await?);
        }
        configuration.teams.insert(name, team);
    }
    Ok(configuration)
}

async fn read_plugin(conn: &mut Conn, plugin: &Plugin) -> Result<PluginSetup> {
    let mut setup = PluginSetup { settings: settings::in_the_clear(conn, plugin).await?.0, ..PluginSetup::default() };
    let installed = store::trigger::of_plugin(conn, plugin.id).await?;
    for trigger in &installed {
        let handler = trigger.declared.name.clone();
        if trigger.is_added() {
            let is_open = installed.iter().any(|model| model.name == handler && *model.source() == Source::Open);
            setup.added.insert(
                trigger.name.clone(),
                Added { handler, source: ChosenSource::of(trigger.source()).filter(|_| is_open) },
            );
        }
        if trigger.overrides != Settings::default() {
            setup.triggers.insert(trigger.name.clone(), trigger.overrides.clone());
        }
    }
    Ok(setup)
}

/// Makes all the changes in one transaction. With `only_diff` it makes them too, and so checks them, but then rolls back.
pub async fn apply(caller: &Caller, wanted: Configuration, only_diff: bool) -> Result<Report> {
    let mut loaded = HashMap::new();
    for (team, setup) in &wanted.teams {
        check_name(team)?;
        for plugin in setup.plugins.keys() {
            check_name(plugin)?;
            let name = PluginName { team: team.clone(), plugin: plugin.clone() };
            loaded.extend(plugins::load(&caller.host, &name).await.map(|plugin| (plugin.bound.id, plugin)));
        }
    }
    let (mut change, mut report) = (caller.change().await?, Report::default());
    for (id, _) in store::team::list(&mut change.tx).await? {
        store::team::lock(&mut change.tx, id).await?;
    }
    let before = read(&mut change.tx).await?;

    for (team, TeamSetup { grants, plugins }) in wanted.teams {
        let id = match store::team::find(&mut change.tx, &team).await? {
            Some(id) => id,
            None => teams::add(&mut change, &team).await?,
        };
        if let Some(grants) = &grants {
            teams::set_grants(&mut change, id, &team, grants).await?;
        }
        for (name, setup) in plugins {
            match store::plugin::find(&mut change.tx, id, &name).await?.filter(|plugin| plugin.active.is_some()) {
                Some(plugin) => {
                    let applied =
                        apply_plugin(&mut change, &plugin, loaded.get(&plugin.id), setup, &mut report.notes).await;
                    applied.map_err(|error| within(error, &plugin))?;
                }
                None => report.notes.push(format!("{team}/{name} is not active yet: apply this again once it is")),
            }
        }
        let now_granted = store::team::grants(&mut change.tx, id).await?;
        require!(
            grants.is_none_or(|grants| grants == now_granted),
            "the grants of team `{team}` must cover the deadlines that are added"
        );
        for plugin in store::plugin::list(&mut change.tx, id).await? {
            if let Some(waiting) = plugin.waiting
                && now_granted.lacking(&store::plugin::version(&mut change.tx, waiting).await?.manifest).is_empty()
            {
                report
                    .notes
                    .push(format!("these grants let the waiting version {} of {plugin} become active", waiting.0));
            }
            let Some(version) = plugin.active else { continue };
            let installed = store::trigger::of_plugin(&mut change.tx, plugin.id).await?;
            let lacking = now_granted.lacking(&plugin_cache::manifest(&mut change.tx, version, &installed).await?);
            report
                .notes
                .extend((!lacking.is_empty()).then(|| format!("{plugin} cannot run without {}", json!(lacking))));
        }
    }

    compare("", &json!(before), &json!(read(&mut change.tx).await?), &mut report.changes);
    if !only_diff {
        change.commit().await?;
        install::activate_waiting(&caller.host, &caller.token.name).await;
    }
    Ok(report)
}

async fn apply_plugin(
    change: &mut Change<'_>,
    plugin: &Plugin,
    loaded: Option<&LoadedPlugin>,
    mut wanted: PluginSetup,
    notes: &mut Vec<String>,
) -> Result<()> {
    let present = read_plugin(&mut change.tx, plugin).await?;
    let (_, secrets) = settings::in_the_clear(&mut change.tx, plugin).await?;
    if let Some(secret) = secrets.iter().find(|secret| wanted.settings.contains_key(*secret)) {
        return Err(invalid!(
            "`{secret}` is a secret, which has no place in a file: set it with `tickhost plugin set`"
        )
        .into());
    }
    let as_text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned).into();
    let mut patch: Map<_, _> = present.settings.keys().map(|name| (name.clone(), Value::Null)).collect();
    patch.extend(wanted.settings.into_iter().map(|(name, value)| (name, as_text(value))));
    patch.retain(|name, value| present.settings.get(name) != Some(value));
    if !patch.is_empty() {
        settings::set(change, plugin, patch, Approval::default()).await?;
    }

    let unlisted = present.added.keys().filter(|name| !wanted.added.contains_key(*name)).cloned().collect_vec();
    notes.extend(
        unlisted
            .iter()
            .map(|name| format!("{plugin}/{name} is not in the file, and is kept with its tasks until it is removed")),
    );
    for (name, added) in wanted.added {
        match present.added.get(&name) {
            Some(known) => require!(*known == added, "trigger `{name}` has another handler or source: remove it first"),
            None => {
                let overrides = wanted.triggers.get(&name).cloned().unwrap_or_default();
                additions::create(
                    change,
                    plugin,
                    loaded,
                    Addition { name, handler: added.handler, source: added.source, overrides },
                )
                .await?;
            }
        }
    }
    for trigger in store::trigger::of_plugin(&mut change.tx, plugin.id).await? {
        let kept = unlisted.contains(&trigger.name).then(|| trigger.overrides.clone());
        let mut overrides = wanted.triggers.remove(&trigger.name).or(kept).unwrap_or_default();
        // Someone may have stopped it in an emergency, which a routine apply must not undo.
        overrides.paused = overrides.paused.or(trigger.overrides.paused);
        if overrides != trigger.overrides {
            triggers::set_overrides(change, trigger.id, loaded, |_| Ok(overrides)).await?;
        }
    }
    wanted.triggers.into_keys().next().map_or(Ok(()), |name| Err(invalid!("there is no trigger `{name}`").into()))
}

fn within(error: Error, plugin: &Plugin) -> Error {
    match error {
        Error::Database(_) | Error::Internal(_) => error,
        refusal => invalid!("{plugin}: {refusal}").into(),
    }
}

/// Lists the values that differ, with the path of each.
fn compare(path: &str, before: &Value, after: &Value, changes: &mut Vec<Difference>) {
    let names =
        [before, after].into_iter().filter_map(Value::as_object).flat_map(Map::keys).sorted().dedup().collect_vec();
    if names.is_empty() && before != after {
        changes.push(Difference {
            path: path.trim_start_matches('.').to_owned(),
            before: before.clone(),
            after: after.clone(),
        });
    }
    for name in names {
        compare(&format!("{path}.{name}"), &before[name], &after[name], changes);
    }
}
