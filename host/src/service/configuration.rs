//! Exports and applies teams, grants, settings and overrides as one document, which can be kept in git.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
};

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::{
    Error, Result,
    access::teams,
    change::{Caller, Change},
    jobs, lookup,
    plugins::{activation, settings},
    triggers,
    triggers::additions,
};
use crate::{
    db::Conn,
    domain::{
        access::grant::{Approval, Grants},
        check_name,
        id::{PluginId, TeamId},
        invalid, require,
        trigger::{BUILT_IN_PLUGIN, Source, chosen_source::ChosenSource, settings::Settings},
    },
    host::{Host, plugin_cache, plugin_cache::LoadedPlugin},
    protocol::{
        configuration::{Added, Configuration, Difference, PluginSetup, Report, TeamSetup},
        job::{JobName, JobSetup},
        plugin::PluginName,
        trigger::Addition,
    },
    store,
    store::plugin::Plugin,
};

pub async fn export(host: &Host) -> Result<Configuration> {
    read(&mut host.db.read().await?).await
}

async fn read(conn: &mut Conn) -> Result<Configuration> {
    let mut configuration = Configuration::default();
    for (id, name) in store::team::list(conn).await? {
        let grants = store::team::grants(conn, id).await?;
        let mut team = TeamSetup { grants: Some(grants), ..TeamSetup::default() };
        for plugin in store::plugin::list(conn, id).await? {
            team.plugins.insert(plugin.name.clone(), read_plugin(conn, &plugin).await?);
        }
        for job in jobs::of_team(conn, id).await? {
            team.jobs.extend(jobs::setup::of_trigger(&job).map(|setup| (job.name, setup)));
        }
        configuration.teams.insert(name, team);
    }
    Ok(configuration)
}

async fn read_plugin(conn: &mut Conn, plugin: &Plugin) -> Result<PluginSetup> {
    let (shown, _) = settings::in_the_clear(conn, plugin).await?;
    let mut setup = PluginSetup { settings: shown, ..PluginSetup::default() };
    let installed = store::trigger::of_plugin(conn, plugin.id).await?;
    for trigger in installed.iter().filter(|trigger| trigger.job().is_none()) {
        let handler = trigger.declared.name.clone();
        if trigger.is_added() {
            let is_open = installed.iter().any(|model| model.name == handler && *model.source() == Source::Open);
            let source = ChosenSource::of(trigger.source()).filter(|_| is_open);
            setup.added.insert(trigger.name.clone(), Added { handler, source });
        }
        if trigger.overrides != Settings::default() {
            setup.triggers.insert(trigger.name.clone(), trigger.overrides.clone());
        }
    }
    Ok(setup)
}

/// Makes all the changes in one transaction. With `only_diff` it makes them too, and so checks them, but then rolls
/// back.
pub async fn apply(caller: &Caller, wanted: Configuration, only_diff: bool) -> Result<Report> {
    let loaded = load_plugins(&caller.host, &wanted).await?;
    let mut change = caller.change().await?;
    for (id, _) in store::team::list(&mut change.tx).await? {
        store::team::lock(&mut change.tx, id).await?;
    }

    let mut report = Report::default();
    let before = read(&mut change.tx).await?;
    for (team, setup) in wanted.teams {
        apply_team(&mut change, &team, &loaded, setup, &mut report.notes).await?;
    }
    let after = read(&mut change.tx).await?;
    compare("", &json!(before), &json!(after), &mut report.changes);

    if !only_diff {
        change.commit().await?;
        activation::activate_waiting(&caller.host, &caller.token.name).await;
    }
    Ok(report)
}

/// Checks the document's names, and loads those of its plugins that can run at present.
async fn load_plugins(host: &Host, wanted: &Configuration) -> Result<HashMap<PluginId, LoadedPlugin>> {
    let mut loaded = HashMap::new();
    for (team, setup) in &wanted.teams {
        check_name(team)?;
        for plugin in setup.plugins.keys() {
            check_name(plugin)?;
            let name = PluginName { team: team.clone(), plugin: plugin.clone() };
            if let Some(plugin) = lookup::loaded_plugin(host, &name).await {
                loaded.insert(plugin.bound.id, plugin);
            }
        }
    }
    Ok(loaded)
}

async fn apply_team(
    change: &mut Change<'_>,
    team: &str,
    loaded: &HashMap<PluginId, LoadedPlugin>,
    wanted: TeamSetup,
    notes: &mut Vec<String>,
) -> Result<()> {
    let id = match store::team::find(&mut change.tx, team).await? {
        Some(id) => id,
        None => teams::add(change, team).await?,
    };
    if let Some(wanted_grants) = &wanted.grants {
        change.set_grants(id, team, wanted_grants).await?;
    }
    apply_jobs(change, id, team, wanted.jobs, notes).await?;
    for (name, setup) in wanted.plugins {
        let plugin = store::plugin::find(&mut change.tx, id, &name).await?;
        let Some(plugin) = plugin.filter(|plugin| plugin.active.is_some()) else {
            notes.push(format!("{team}/{name} is not active yet: apply this again once it is"));
            continue;
        };
        let applied = apply_plugin(change, &plugin, loaded.get(&plugin.id), setup, notes).await;
        applied.map_err(|error| within(error, &plugin))?;
    }
    let granted = store::team::grants(&mut change.tx, id).await?;
    require!(
        wanted.grants.is_none_or(|grants| grants == granted),
        "the grants of team `{team}` must cover the deadlines that are added"
    );
    note_effects_of_grants(&mut change.tx, id, &granted, notes).await
}

async fn apply_jobs(
    change: &mut Change<'_>,
    id: TeamId,
    team: &str,
    wanted: BTreeMap<String, JobSetup>,
    notes: &mut Vec<String>,
) -> Result<()> {
    for unlisted in jobs::of_team(&mut change.tx, id).await?.iter().filter(|job| !wanted.contains_key(&job.name)) {
        notes.push(format!("job {team}/{} is not in the file, and is kept until it is removed", unlisted.name));
    }
    for (job, setup) in wanted {
        let name = JobName { team: team.to_owned(), job };
        jobs::store(change, &name, setup)
            .await
            .map_err(|error| within(error, format_args!("job {team}/{}", name.job)))?;
    }
    Ok(())
}

/// Notes the waiting versions that a team's grants let become active, and the active ones that they stop.
async fn note_effects_of_grants(tx: &mut Conn, team: TeamId, granted: &Grants, notes: &mut Vec<String>) -> Result<()> {
    for plugin in store::plugin::list(tx, team).await? {
        if let Some(waiting) = plugin.waiting {
            let manifest = store::plugin::version(tx, waiting).await?.manifest;
            if granted.lacking(&manifest).is_empty() {
                notes.push(format!("these grants let the waiting version {} of {plugin} become active", waiting.0));
            }
        }
        let Some(version) = plugin.active.filter(|_| plugin.name != BUILT_IN_PLUGIN) else { continue };
        let installed = store::trigger::of_plugin(tx, plugin.id).await?;
        let manifest = plugin_cache::manifest(tx, version, &installed).await?;
        let lacking = granted.lacking(&manifest);
        if !lacking.is_empty() {
            notes.push(format!("{plugin} cannot run without {}", json!(lacking)));
        }
    }
    Ok(())
}

async fn apply_plugin(
    change: &mut Change<'_>,
    plugin: &Plugin,
    loaded: Option<&LoadedPlugin>,
    mut wanted: PluginSetup,
    notes: &mut Vec<String>,
) -> Result<()> {
    let present = read_plugin(&mut change.tx, plugin).await?;
    apply_settings(change, plugin, &present.settings, wanted.settings).await?;

    let unlisted = present.added.keys().filter(|name| !wanted.added.contains_key(*name)).cloned().collect_vec();
    for name in &unlisted {
        notes.push(format!("{plugin}/{name} is not in the file, and is kept with its tasks until it is removed"));
    }
    for (name, added) in wanted.added {
        if let Some(known) = present.added.get(&name) {
            require!(*known == added, "trigger `{name}` has another handler or source: remove it first");
            continue;
        }
        let overrides = wanted.triggers.get(&name).cloned().unwrap_or_default();
        let addition = Addition { name, handler: added.handler, source: added.source, overrides };
        additions::create(change, plugin, loaded, addition).await?;
    }

    let installed = store::trigger::of_plugin(&mut change.tx, plugin.id).await?;
    for trigger in installed.into_iter().filter(|trigger| trigger.job().is_none()) {
        let kept = unlisted.contains(&trigger.name).then(|| trigger.overrides.clone());
        let mut overrides = wanted.triggers.remove(&trigger.name).or(kept).unwrap_or_default();
        // Someone may have paused the trigger in an emergency, which a routine apply must not undo.
        overrides.paused = overrides.paused.or(trigger.overrides.paused);
        if overrides != trigger.overrides {
            triggers::set_overrides(change, trigger.id, loaded, |_| Ok(overrides)).await?;
        }
    }
    if let Some(name) = wanted.triggers.keys().next() {
        return Err(invalid!("there is no trigger `{name}`").into());
    }
    Ok(())
}

/// Sets the settings that differ from the `present` ones, and removes those that are not `wanted`.
async fn apply_settings(
    change: &mut Change<'_>,
    plugin: &Plugin,
    present: &Map<String, Value>,
    wanted: Map<String, Value>,
) -> Result<()> {
    let (_, secrets) = settings::in_the_clear(&mut change.tx, plugin).await?;
    if let Some(secret) = secrets.iter().find(|secret| wanted.contains_key(*secret)) {
        let refusal =
            invalid!("`{secret}` is a secret, which has no place in a file: set it with `tickhost plugin set`");
        return Err(refusal.into());
    }
    let mut patch: Map<_, _> = present.keys().map(|name| (name.clone(), Value::Null)).collect();
    for (name, value) in wanted {
        let text = match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        patch.insert(name, Value::String(text));
    }
    patch.retain(|name, value| present.get(name) != Some(value));
    if !patch.is_empty() {
        settings::set(change, plugin, patch, Approval::default()).await?;
    }
    Ok(())
}

/// Says in a refusal which plugin or job it is about.
fn within(error: Error, subject: impl Display) -> Error {
    match error {
        Error::Database(_) | Error::Internal(_) => error,
        refusal => invalid!("{subject}: {refusal}").into(),
    }
}

/// Lists the values that differ, with the path of each.
fn compare(path: &str, before: &Value, after: &Value, changes: &mut Vec<Difference>) {
    let objects = [before, after].into_iter().filter_map(Value::as_object);
    let names = objects.flat_map(Map::keys).sorted().dedup().collect_vec();
    if names.is_empty() && before != after {
        let path = path.trim_start_matches('.').to_owned();
        changes.push(Difference { path, before: before.clone(), after: after.clone() });
    }
    for name in names {
        compare(&format!("{path}.{name}"), &before[name], &after[name], changes);
    }
}
