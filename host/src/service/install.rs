//! Takes an upload, and activates it if it may run.

use sha2::{Digest, Sha256};

use super::{Error, Host, Result, plugins, triggers};
use crate::{
    domain::{grant::Approval, id::VersionId, manifest::Manifest, settings::Settings, trigger::Trigger},
    store::{
        self, Conn, data,
        db::Purpose,
        plugin::{Plugin, Version},
    },
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Installed {
    Activated,
    Waiting,
    Unchanged,
}

/// Installs a component, and returns its plugin's name.
pub async fn upload(host: &Host, team: &str, component: &[u8], approval: Approval) -> Result<(Installed, String)> {
    let team = plugins::find_team(&mut host.db.read().await?, team).await?;
    host.metrics.compilations.inc();
    let program = host.runtime.load(component).await?;
    let manifest = host.runtime.describe(&program).await?;
    let obstacle = obstacle(host, &mut host.db.read().await?, &manifest).await?;
    let version =
        Version { digest: hex::encode(Sha256::digest(component)), manifest, uploaded_at: host.db.clock().now() };

    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    let mut grants = store::team::lock(&mut tx, team).await?;
    let mut plugin = store::plugin::find_or_create(&mut tx, team, &version.manifest.name).await?;
    let id = store::plugin::add_version(&mut tx, plugin.id, &version, component).await?;
    let before = grants.clone();
    if let Some(network) = approval.network() {
        grants.approve(&version.manifest, network);
    }
    if grants != before {
        store::team::set_grants(&mut tx, team, &grants).await?;
        store::plugin::touch(&mut tx, plugin.id).await?;
    }
    if plugin.active == Some(id) {
        tx.commit().await?;
        host.signals.changed();
        return Ok((Installed::Unchanged, plugin.name));
    }
    if !grants.lacking(&version.manifest).is_empty() || obstacle.is_some() {
        plugin.waiting = Some(id);
        store::plugin::save(&mut tx, &plugin).await?;
        tx.commit().await?;
        return Ok((Installed::Waiting, plugin.name));
    }
    activate(host, &mut tx, &mut plugin, id, &version.manifest).await?;
    // Before the commit, so that no survey finds the version first and compiles it again.
    host.registry.put(plugin.id, id, program).await;
    tx.commit().await?;
    host.signals.changed();
    tracing::info!(plugin = plugin.name, version = id.0, "activated");
    Ok((Installed::Activated, plugin.name))
}

/// Activates the versions that were waiting for something which has since been put right.
pub async fn activate_waiting(host: &Host) -> Result<()> {
    let plugins = store::plugin::all(&mut host.db.read().await?).await?;
    for Plugin { team, name, .. } in plugins.into_iter().filter(|plugin| plugin.waiting.is_some()) {
        let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
        let grants = store::team::lock(&mut tx, team).await?;
        let mut plugin = store::plugin::find_or_create(&mut tx, team, &name).await?;
        let Some(id) = plugin.waiting else { continue };
        let manifest = store::plugin::version(&mut tx, id).await?.manifest;
        if !grants.lacking(&manifest).is_empty() || !matches!(obstacle(host, &mut tx, &manifest).await, Ok(None)) {
            continue;
        }
        match activate(host, &mut tx, &mut plugin, id, &manifest).await {
            Ok(()) => tx.commit().await?,
            Err(error) => tracing::warn!(plugin = name, %error, "cannot activate the waiting version"),
        }
        host.signals.changed();
    }
    Ok(())
}

/// Checks a manifest against the live tables. An error is the plugin's to fix, and a message is the admin's.
pub(super) async fn obstacle(host: &Host, conn: &mut Conn, manifest: &Manifest) -> Result<Option<String>> {
    match host.bind(conn, manifest).await {
        Ok(_) => Ok(None),
        Err(data::Error::UnknownTimeFormat(message)) => Ok(Some(message)),
        Err(error) => Err(error.into()),
    }
}

/// A trigger's stored tasks make sense only to the same handler and kind of trigger.
fn check_kinds(installed: &[Trigger], manifest: &Manifest) -> Result<()> {
    for declared in &manifest.triggers {
        let Some(old) = installed.iter().find(|old| old.name == declared.name) else { continue };
        let (name, was, becomes) = (&old.name, old.source(), &declared.source);
        if old.is_added() {
            return Err(Error::Conflict(format!(
                "an admin has added a trigger `{name}`: remove it, or give the new one another name"
            )));
        }
        if !was.is_same_kind(becomes) {
            return Err(Error::Conflict(format!(
                "trigger `{name}` is a {was} trigger and cannot become a {becomes}: give the new one another name"
            )));
        }
    }
    Ok(())
}

async fn activate(
    host: &Host,
    tx: &mut Conn,
    plugin: &mut Plugin,
    version: VersionId,
    manifest: &Manifest,
) -> Result<()> {
    let installed = store::trigger::of_plugin(tx, plugin.id).await?;
    check_kinds(&installed, manifest)?;
    for old in &installed {
        let declared = manifest.triggers.iter().find(|declared| declared.name == old.declared.name);
        triggers::edit(host, tx, old.id, |trigger| {
            trigger.retired = declared.is_none();
            declared.into_iter().for_each(|declared| trigger.redeclare(declared));
            Ok(())
        })
        .await?;
    }
    let now = host.db.clock().now();
    for declared in &manifest.triggers {
        if !installed.iter().any(|old| old.name == declared.name) {
            store::trigger::create(tx, plugin.id, &declared.name, declared, &Settings::default(), now).await?;
        }
    }
    (plugin.active, plugin.waiting) = (Some(version), None);
    store::plugin::save(tx, plugin).await?;
    Ok(tx.announce().await?)
}
