//! Stores settings, and keeps those that are secrets sealed.

use super::Result;
use crate::{
    db::{Conn, Purpose},
    domain::{access::vault::Label, id::PluginId, plugin::manifest::Manifest},
    host::Host,
    store,
    store::setting::Stored,
};

/// Stores a setting's value, sealed or in the clear.
pub async fn put(host: &Host, tx: &mut Conn, label: Label<'_>, text: &str, sealed: bool) -> Result<()> {
    let value = if sealed { host.vault.seal(label, text)? } else { text.to_owned() };
    let Label(plugin, name) = label;
    let stored = Stored { plugin, name: name.to_owned(), value, sealed };
    Ok(store::setting::set(tx, stored).await?)
}

/// Seals the settings that were stored in the clear, and of which this manifest makes secrets.
pub async fn seal_new(host: &Host, tx: &mut Conn, plugin: PluginId, manifest: &Manifest) -> Result<()> {
    for stored in store::setting::of_plugin(tx, plugin).await? {
        let is_secret = manifest.settings.iter().any(|setting| setting.secret && setting.name == stored.name);
        if is_secret && !stored.sealed {
            put(host, tx, Label(plugin, &stored.name), &stored.value, true).await?;
        }
    }
    Ok(())
}

/// Checks that this host can open every secret, and seals with its first key those that have another.
pub async fn reseal(host: &Host) -> Result<()> {
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    for stored in store::setting::lock_sealed(&mut tx).await? {
        let label = Label(stored.plugin, &stored.name);
        let opened = host.vault.open(label, &stored.value)?;
        if opened.is_outdated {
            put(host, &mut tx, label, &opened.text, true).await?;
        }
    }
    Ok(tx.commit().await?)
}
