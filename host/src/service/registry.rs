//! The plugins that this host has compiled and matched with the live tables.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::{Host, Result};
use crate::{
    capability::Reach,
    domain::{
        id::{PluginId, VersionId},
        require,
        trigger::Owner,
    },
    runtime::Program,
    store,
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
        *self.lock(plugin, version).await = Entry { program: Some(program), reach: None };
    }

    /// Makes the next load look at the tables again.
    pub async fn forget_schema(&self, owner: &Owner) {
        self.lock(owner.plugin_id, owner.version).await.reach = None;
    }
}

/// The owner's version, compiled and bound at its first use.
pub async fn load(host: &Host, owner: &Owner) -> Result<Loaded> {
    let entry = &mut *host.registry.lock(owner.plugin_id, owner.version).await;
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

async fn bind(host: &Host, owner: &Owner) -> Result<Reach> {
    let conn = &mut host.db.read().await?;
    let manifest = store::plugin::version(conn, owner.version).await?.manifest;
    let lacking = store::team::grants(conn, owner.team_id).await?.lacking(&manifest);
    require!(lacking.is_empty(), "team `{}` is no longer granted all that the plugin declares", owner.team);
    let schema = host.bind(conn, &manifest).await?;
    let installed = store::trigger::of_plugin(conn, owner.plugin_id).await?;
    let triggers = manifest.triggers.into_iter().filter_map(|declared| {
        let id = installed.iter().find(|trigger| trigger.name == declared.name)?.id;
        Some((declared.name, (id, declared.source)))
    });
    Ok(Reach { plugin: owner.plugin_id, schema, triggers: triggers.collect() })
}
