//! The secrets with which a queue's senders sign their requests, and an outbox its messages.

use serde_json::json;

use crate::{
    domain::{
        access::{provider::Provider, signature::SigningKeys, vault::Label},
        plugin::settings::signing_name,
        trigger::Trigger,
    },
    host::Host,
    protocol::trigger::TriggerName,
    service::{Error, Result, change::Caller, lookup, secrets},
    store,
};

/// Sets a trigger's signing secret, or takes it away.
pub async fn set(caller: &Caller, name: &TriggerName, secret: Option<&str>) -> Result<()> {
    let host = &*caller.host;
    let trigger = lookup::trigger(host, name).await?;
    if !trigger.is_ordered() {
        return Err(lookup::wrong_kind(&trigger, "queue or an outbox"));
    }
    let plugin = trigger.owner.plugin_id;
    let name = signing_name(&trigger.name);
    let mut change = caller.change().await?;
    let tx = &mut change.tx;
    store::team::lock(tx, trigger.owner.team_id).await?;
    match secret {
        Some(secret) => {
            SigningKeys::parse(provider(&trigger), secret)?;
            secrets::put(host, tx, Label(plugin, &name), secret, true).await?;
        }
        None => store::setting::remove(tx, plugin, &name).await?,
    }
    store::plugin::touch(tx, plugin).await?;
    change.note(trigger.owner.team_id, "trigger.sign", &trigger, json!({"signed": secret.is_some()})).await?;
    change.commit().await
}

/// The keys that senders may sign with, if there is such a queue and it has any.
pub async fn intake_keys(host: &Host, name: &TriggerName) -> Result<Option<SigningKeys>> {
    find_keys(host, name).await.map_err(Error::for_stranger)
}

async fn find_keys(host: &Host, name: &TriggerName) -> Result<Option<SigningKeys>> {
    let TriggerName { team, plugin, trigger } = name;
    let conn = &mut host.db.read().await?;
    let name = signing_name(trigger);
    let Some(trigger) = store::trigger::find(conn, team, plugin, trigger).await? else { return Ok(None) };
    let Some(stored) = store::setting::find(conn, trigger.owner.plugin_id, &name).await? else { return Ok(None) };
    let opened = host.vault.open(Label(stored.plugin, &name), &stored.value)?;
    // The secret may be from before a change of the provider.
    Ok(SigningKeys::parse(provider(&trigger), &opened.text).ok())
}

fn provider(trigger: &Trigger) -> Provider {
    trigger.settings().provider.unwrap_or_default()
}
