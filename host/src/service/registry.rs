//! The plugins that this host has compiled and matched with the live tables.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::{Host, Result, settings};
use crate::{
    capability::Reach,
    domain::{
        id::{PluginId, VersionId},
        manifest::Manifest,
        plugin_settings::Values,
        require,
        trigger::{Owner, Trigger},
    },
    runtime::Program,
    store::{self, Conn},
};

/// The active version and the one before it, which claims that have not heard of an upload still ask for.
const VERSIONS_KEPT: usize = 2;

/// Each version has a lock of its own, so that compiling one does not hold up the others.
type Slot = Arc<tokio::sync::Mutex<Entry>>;

#[derive(Default)]
pub struct Registry {
    plugins: Mutex<HashMap<PluginId, Vec<(VersionId, Slot)>>>,
}

#[derive(Default)]
struct Entry {
    program: Option<Program>,
    reach: Option<Arc<Reach>>,
    /// The plugin's revision that `reach` has caught up with.
    revision: i64,
}

/// A version of a plugin that is ready to run.
#[derive(Clone)]
pub struct Loaded {
    pub program: Program,
    pub reach: Arc<Reach>,
}

impl Registry {
    async fn lock(&self, plugin: PluginId, version: VersionId) -> OwnedMutexGuard<Entry> {
        let slot = {
            let mut plugins = self.plugins.lock();
            let versions = plugins.entry(plugin).or_default();
            let known = versions.iter().position(|(known, _)| *known == version);
            let slot = known.map(|index| versions.remove(index).1).unwrap_or_default();
            versions.insert(0, (version, Arc::clone(&slot)));
            versions.truncate(VERSIONS_KEPT);
            slot
        };
        slot.lock_owned().await
    }

    /// Keeps a program that an upload has just compiled.
    pub async fn put(&self, plugin: PluginId, version: VersionId, program: Program) {
        *self.lock(plugin, version).await = Entry { program: Some(program), ..Entry::default() };
    }

    /// Makes the next load look at the tables again.
    pub async fn forget_schema(&self, owner: &Owner) {
        self.lock(owner.plugin_id, owner.version).await.reach = None;
    }
}

/// The owner's version, compiled and bound at its first use.
pub async fn load(host: &Host, owner: &Owner) -> Result<Loaded> {
    let entry = &mut *host.registry.lock(owner.plugin_id, owner.version).await;
    let has_more_to_learn = match &entry.reach {
        Some(reach) => reach.schema.has_more_to_learn(&host.db).await.unwrap_or(true),
        None => false,
    };
    if has_more_to_learn || entry.revision < owner.revision {
        (entry.reach, entry.revision) = (None, owner.revision.max(entry.revision));
    }
    let program = match &mut entry.program {
        Some(program) => program,
        missing => {
            let component = store::plugin::component(&mut host.db.read().await?, owner.version).await?;
            host.metrics.compilations.inc();
            missing.insert(host.runtime.load(&component).await?)
        }
    };
    let reach = match &mut entry.reach {
        Some(reach) => reach,
        missing => missing.insert(Arc::new(bind(host, owner).await?)),
    };
    Ok(Loaded { program: program.clone(), reach: Arc::clone(reach) })
}

/// The same, after checking that the tables have not changed since it was bound.
pub async fn load_current(host: &Host, owner: &Owner) -> Result<Loaded> {
    let loaded = load(host, owner).await?;
    if loaded.reach.schema.is_current(&mut host.db.read().await?).await.unwrap_or(false) {
        return Ok(loaded);
    }
    host.registry.forget_schema(owner).await;
    load(host, owner).await
}

/// A version's manifest, with the tables that admins have chosen for its triggers.
pub(super) async fn manifest(conn: &mut Conn, version: VersionId, installed: &[Trigger]) -> Result<Manifest> {
    let mut manifest = store::plugin::version(conn, version).await?.manifest;
    installed
        .iter()
        .filter(|trigger| !trigger.retired)
        .try_for_each(|trigger| manifest.include(&trigger.as_declared()))?;
    Ok(manifest)
}

async fn bind(host: &Host, owner: &Owner) -> Result<Reach> {
    let conn = &mut host.db.read().await?;
    let installed = store::trigger::of_plugin(conn, owner.plugin_id).await?;
    let manifest = manifest(conn, owner.version, &installed).await?;
    let grants = store::team::grants(conn, owner.team_id).await?;
    require!(
        grants.lacking(&manifest).is_empty(),
        "team `{}` is no longer granted all that the plugin declares",
        owner.team
    );
    let schema = host.bind(conn, &manifest).await?;
    let values = Values::new(&manifest.settings, settings::given(host, conn, owner.plugin_id).await?);
    let outlet = host.egress.outlet(grants.destinations(manifest.origins_with(&values)));
    let triggers = installed.iter().filter_map(|trigger| {
        let declared = manifest.triggers.iter().find(|declared| declared.name == trigger.name)?;
        Some((trigger.name.clone(), (trigger.id, declared.source.clone())))
    });
    Ok(Reach { plugin: owner.plugin_id, triggers: triggers.collect(), schema, values, outlet })
}
