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
    store::setting::Stored,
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

/// A queue and the keys that its senders may sign with, if there is such a queue and it has any.
pub async fn intake_keys(host: &Host, name: &TriggerName) -> Result<Option<(Trigger, SigningKeys)>> {
    find_keys(host, name).await.map_err(Error::for_stranger)
}

async fn find_keys(host: &Host, name: &TriggerName) -> Result<Option<(Trigger, SigningKeys)>> {
    let TriggerName { team, plugin, trigger } = name;
    let conn = &mut host.db.read().await?;
    let Some(trigger) = store::trigger::find(conn, team, plugin, trigger).await? else { return Ok(None) };
    let stored = store::setting::find(conn, trigger.owner.plugin_id, &signing_name(&trigger.name)).await?;
    let Some(stored) = stored else { return Ok(None) };
    Ok(open(host, &trigger, &stored)?.map(|keys| (trigger, keys)))
}

/// Says why a queue that seems set up for signed requests refuses them all.
pub fn warning(host: &Host, trigger: &Trigger, secret: Option<&Stored>) -> Option<String> {
    let is_refusing = match secret {
        Some(stored) => matches!(open(host, trigger, stored), Ok(None)),
        None => trigger.settings().provider.is_some(),
    };
    is_refusing
        .then(|| format!("it has no signing secret for `{}`: `tickhost trigger sign` sets one", provider(trigger)))
}

/// A stored secret's keys, unless the secret is from before a change of the provider and does not suit the new one.
fn open(host: &Host, trigger: &Trigger, stored: &Stored) -> Result<Option<SigningKeys>> {
    let opened = host.vault.open(Label(stored.plugin, &stored.name), &stored.value)?;
    Ok(SigningKeys::parse(provider(trigger), &opened.text).ok())
}

fn provider(trigger: &Trigger) -> Provider {
    trigger.settings().provider.unwrap_or_default()
}
