//! The plugins that this host has compiled and matched with the live tables.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use super::{Host, Result};
use crate::{
    capability::Reach,
    domain::{
        id::{PluginId, VersionId},
        require,
        trigger::Owner,
    },
    runtime::Program,
    store::{self, data::Schema},
};

#[derive(Default)]
pub struct Registry {
    /// Each plugin has a lock of its own, so that compiling one does not hold up the others.
    entries: Mutex<HashMap<PluginId, Arc<tokio::sync::Mutex<Option<Entry>>>>>,
}

struct Entry {
    version: VersionId,
    program: Program,
    reach: Option<Arc<Reach>>,
}

/// A version of a plugin that is ready to run.
#[derive(Clone)]
pub struct Loaded {
    pub program: Program,
    pub reach: Arc<Reach>,
}

impl Registry {
    async fn lock(&self, plugin: PluginId) -> tokio::sync::OwnedMutexGuard<Option<Entry>> {
        let entry = Arc::clone(self.entries.lock().entry(plugin).or_default());
        entry.lock_owned().await
    }

    /// Keeps a program that an upload has just compiled.
    pub async fn put(&self, plugin: PluginId, version: VersionId, program: Program) {
        *self.lock(plugin).await = Some(Entry { version, program, reach: None });
    }

    /// Makes the next load look at the tables again.
    pub async fn forget_schema(&self, plugin: PluginId) {
        if let Some(entry) = &mut *self.lock(plugin).await {
            entry.reach = None;
        }
    }
}

/// The owner's version, compiled and bound at its first use.
pub async fn load(host: &Host, owner: &Owner) -> Result<Loaded> {
    let mut entry = host.registry.lock(owner.plugin_id).await;
    let entry = match &mut *entry {
        Some(entry) if entry.version == owner.version => entry,
        outdated => {
            let component = store::plugin::component(&mut host.db.read().await?, owner.version).await?;
            outdated.insert(Entry {
                version: owner.version,
                program: host.runtime.load(&component).await?,
                reach: None,
            })
        }
    };
    let reach = match &entry.reach {
        Some(reach) => reach,
        None => entry.reach.insert(Arc::new(bind(host, owner).await?)),
    };
    Ok(Loaded { program: entry.program.clone(), reach: Arc::clone(reach) })
}

async fn bind(host: &Host, owner: &Owner) -> Result<Reach> {
    let conn = &mut host.db.read().await?;
    let manifest = store::plugin::version(conn, owner.version).await?.manifest;
    let lacking = store::team::grants(conn, owner.team_id).await?.lacking(&manifest);
    require!(lacking.is_empty(), "team `{}` is no longer granted all that the plugin declares", owner.team);
    let schema = Schema::bind(conn, &manifest, &host.time_formats()).await?;
    let installed = store::trigger::of_plugin(conn, owner.plugin_id).await?;
    let triggers = manifest.triggers.into_iter().filter_map(|declared| {
        let id = installed.iter().find(|trigger| trigger.name == declared.name)?.id;
        Some((declared.name, (id, declared.source)))
    });
    Ok(Reach { plugin: owner.plugin_id, schema, triggers: triggers.collect() })
}
