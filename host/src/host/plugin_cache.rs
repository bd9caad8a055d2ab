//! The plugins that this host has compiled and matched with the live tables.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Error, Host, Result};
use crate::{
    db::Conn,
    domain::{
        access::vault::Label,
        id::{PluginId, TeamId, VersionId},
        plugin::{
            manifest::Manifest,
            settings::{Given, Values},
        },
        require,
        trigger::{Owner, Trigger},
    },
    run::BoundPlugin,
    runtime::Program,
    store,
    store::setting::Stored,
};

/// The active version and the one before it, which claims that have not heard of an upload still ask for.
const VERSIONS_KEPT: usize = 2;

/// How long a failure to compile a version is remembered.
const RETRY_COMPILING_AFTER: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct PluginCache {
    plugins: Mutex<HashMap<PluginId, Versions>>,
    /// A team has one upload or dry run at a time, so that it cannot keep the compiler or the connections from others.
    uploads: Mutex<HashMap<TeamId, Arc<tokio::sync::Mutex<()>>>>,
}

/// One cached version. Each has locks of its own, so that compiling or binding one does not hold up the others.
#[derive(Default)]
struct Entry {
    program: Mutex<Option<Compiled>>,
    compiling: tokio::sync::Mutex<()>,
    binding: tokio::sync::Mutex<Option<Binding>>,
}

struct Binding {
    plugin: Arc<BoundPlugin>,
    /// The plugin's revision that the binding has caught up with.
    revision: i64,
}

struct CompileFailure {
    error: Error,
    at: Instant,
}

/// A plugin's cached versions. The last used comes first.
type Versions = Vec<(VersionId, Arc<Entry>)>;
type Compiled = std::result::Result<Program, CompileFailure>;

/// A version of a plugin that is ready to run.
#[derive(Clone)]
pub struct LoadedPlugin {
    /// The compiled component. The host's own plugin has none.
    pub program: Option<Program>,
    pub bound: Arc<BoundPlugin>,
}

impl PluginCache {
    /// A version's entry, which is added if need be, and becomes the last used.
    fn entry(&self, plugin: PluginId, version: VersionId) -> Arc<Entry> {
        let mut plugins = self.plugins.lock();
        let versions = plugins.entry(plugin).or_default();
        let index = versions.iter().position(|(cached, _)| *cached == version);
        let entry = index.map(|index| versions.remove(index).1).unwrap_or_default();
        versions.insert(0, (version, Arc::clone(&entry)));
        versions.truncate(VERSIONS_KEPT);
        entry
    }

    /// Keeps a program that has just been loaded for its activation.
    pub async fn put(&self, plugin: PluginId, version: VersionId, program: Program) {
        let entry = self.entry(plugin, version);
        *entry.program.lock() = Some(Ok(program));
        *entry.binding.lock().await = None;
    }

    /// Makes the next load look at the tables again.
    pub async fn forget_schema(&self, owner: &Owner) {
        let entry = self.entry(owner.plugin_id, owner.version);
        *entry.binding.lock().await = None;
    }

    /// Lets go of the plugins that have been deleted.
    pub fn retain(&self, in_use: &HashSet<PluginId>) {
        self.plugins.lock().retain(|plugin, _| in_use.contains(plugin));
    }

    /// Whether a load needs no compiler.
    pub fn is_compiled(&self, owner: &Owner) -> bool {
        matches!(*self.entry(owner.plugin_id, owner.version).program.lock(), Some(Ok(_)))
    }

    /// Whether the owner's version has been compiled, or has failed to be.
    pub fn has_tried_compiling(&self, owner: &Owner) -> bool {
        self.entry(owner.plugin_id, owner.version).program.lock().is_some()
    }

    /// Waits until the team has no other upload or dry run.
    pub async fn team_turn(&self, team: TeamId) -> tokio::sync::OwnedMutexGuard<()> {
        let lock = Arc::clone(self.uploads.lock().entry(team).or_default());
        lock.lock_owned().await
    }
}

/// The owner's version, compiled and bound at its first use.
pub async fn load(host: &Host, owner: &Owner) -> Result<LoadedPlugin> {
    let entry = host.plugins.entry(owner.plugin_id, owner.version);
    let program = if owner.is_built_in() { None } else { Some(entry.program(host, owner.version).await?) };
    let mut cached = entry.binding.lock().await;
    if let Some(Binding { plugin, revision }) = &*cached
        && *revision >= owner.revision
        && !plugin.schema.has_more_to_learn(&host.db).await.unwrap_or(true)
    {
        return Ok(LoadedPlugin { program, bound: Arc::clone(plugin) });
    }
    *cached = None;
    let installed = store::trigger::of_plugin(&mut host.db.read().await?, owner.plugin_id).await?;
    let bound = Arc::new(bind(host, owner, &installed).await?);
    *cached = Some(Binding { plugin: Arc::clone(&bound), revision: owner.revision });
    Ok(LoadedPlugin { program, bound })
}

impl Entry {
    /// The version's program, which is compiled unless that has been done, or has failed lately.
    async fn program(&self, host: &Host, version: VersionId) -> Result<Program> {
        let _compiling = self.compiling.lock().await;
        match &*self.program.lock() {
            Some(Ok(program)) => return Ok(program.clone()),
            Some(Err(failure)) if failure.at.elapsed() < RETRY_COMPILING_AFTER => return Err(failure.error.clone()),
            _ => {}
        }
        let loaded = program(host, version).await;
        // A database error says nothing about the component, and so is not kept.
        if !matches!(loaded, Err(Error::Database(_))) {
            let compiled = loaded.clone().map_err(|error| CompileFailure { error, at: Instant::now() });
            *self.program.lock() = Some(compiled);
        }
        loaded
    }
}

/// Loads a stored version, from the cache if it can.
pub async fn program(host: &Host, version: VersionId) -> Result<Program> {
    let digest = store::plugin::version(&mut host.db.read().await?, version).await?.digest;
    let read_component = async {
        let mut conn = host.db.read().await?;
        let component = store::plugin::component(&mut conn, version).await?;
        Ok::<_, Error>(component)
    };
    host.runtime.load(&digest, read_component).await
}

/// Loads the owner's version, and binds it afresh if the tables have changed or did not suit it.
pub async fn load_current(host: &Host, owner: &Owner) -> Result<LoadedPlugin> {
    let loaded = load(host, owner).await?;
    let schema = &loaded.bound.schema;
    if schema.problems().is_empty() && schema.is_current(&mut host.db.read().await?).await.unwrap_or(false) {
        return Ok(loaded);
    }
    host.plugins.forget_schema(owner).await;
    load(host, owner).await
}

/// A version's manifest, with the tables that admins have chosen for its triggers.
pub async fn manifest(conn: &mut Conn, version: VersionId, installed: &[Trigger]) -> Result<Manifest> {
    let mut manifest = store::plugin::version(conn, version).await?.manifest;
    for trigger in installed.iter().filter(|trigger| !trigger.retired) {
        manifest.include(&trigger.as_declared())?;
    }
    Ok(manifest)
}

/// Matches a version with the live tables, its team's grants and its settings.
pub async fn bind(host: &Host, owner: &Owner, installed: &[Trigger]) -> Result<BoundPlugin> {
    let conn = &mut host.db.read().await?;
    let manifest = manifest(conn, owner.version, installed).await?;
    let grants = store::team::grants(conn, owner.team_id).await?;
    let lacking = grants.lacking(&manifest);
    // The tables of the host's own plugin are those of jobs, which an admin has chosen.
    require!(
        lacking.is_empty() || owner.is_built_in(),
        "team `{}` is no longer granted {}",
        owner.team,
        serde_json::json!(lacking)
    );
    let schema = host.bind(conn, &manifest).await?;
    let given = given_settings(host, conn, owner.plugin_id).await?;
    let values = Values::new(&manifest.settings, given);
    let outlet = host.egress.outlet(grants.destinations(manifest.origins_with(&values)));
    let deployment = store::deployment::read(conn).await?;
    let triggers = installed.iter().filter_map(|trigger| {
        let declared = manifest.triggers.iter().find(|declared| declared.name == trigger.name)?;
        Some((trigger.name.clone(), (trigger.id, declared.source.clone())))
    });
    Ok(BoundPlugin {
        id: owner.plugin_id,
        deployment,
        origins: manifest.origins_with(&values).collect(),
        triggers: triggers.collect(),
        schema,
        values,
        outlet,
        quota: host.quotas.of(owner.team_id),
    })
}

/// All that has been set for a plugin, with its secrets decrypted.
async fn given_settings(host: &Host, conn: &mut Conn, plugin: PluginId) -> Result<Given> {
    let decrypt = |Stored { name, value, sealed, .. }| {
        let text = if sealed { host.vault.open(Label(plugin, &name), &value)?.text } else { value };
        Ok((name, (text, sealed)))
    };
    let stored = store::setting::of_plugin(conn, plugin).await?;
    stored.into_iter().map(decrypt).collect()
}
