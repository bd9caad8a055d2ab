//! Shows and sets a plugin's own settings, secrets among them.

use itertools::Itertools;
use serde_json::{Map, Value};

use super::activation;
use crate::{
    db::Conn,
    domain::{
        Invalid,
        access::{
            grant::{Approval, Grants},
            origin,
            origin::Origin,
            vault::Label,
        },
        check_name, invalid,
        plugin::{
            manifest::Manifest,
            settings::{MAX_BYTES, MIN_SECRET_BYTES, Setting},
        },
        require,
    },
    host::Host,
    protocol::{plugin::PluginName, setting::SettingStatus},
    service::{
        Error, Result,
        change::{Caller, Change},
        lookup, secrets,
    },
    store,
    store::plugin::Plugin,
};

/// The manifests of the waiting and the active version, so that an upload can be set up before it runs.
async fn manifests(conn: &mut Conn, plugin: &Plugin) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for version in [plugin.waiting, plugin.active].into_iter().flatten() {
        manifests.push(store::plugin::version(conn, version).await?.manifest);
    }
    Ok(manifests)
}

/// The settings that the manifests declare, each once. One is a secret if either version says so.
fn declared(manifests: &[Manifest]) -> impl Iterator<Item = Setting> {
    let all = || manifests.iter().flat_map(|manifest| &manifest.settings);
    let is_secret = move |name: &str| all().any(|setting| setting.name == name && setting.secret);
    all()
        .unique_by(|setting| &setting.name)
        .map(move |setting| Setting { secret: is_secret(&setting.name), ..setting.clone() })
}

pub async fn list(host: &Host, name: &PluginName) -> Result<Vec<SettingStatus>> {
    let conn = &mut host.db.read().await?;
    let plugin = lookup::plugin(conn, name).await?;
    let stored = store::setting::of_plugin(conn, plugin.id).await?;
    let status = |Setting { name, description, default, secret }| {
        let stored = stored.iter().find(|stored| stored.name == name);
        let secret = secret || stored.is_some_and(|stored| stored.sealed);
        let value = stored.filter(|_| !secret).map(|stored| stored.value.clone());
        SettingStatus { name, description, secret, set: stored.is_some(), value, default }
    };
    let manifests = manifests(conn, &plugin).await?;
    Ok(declared(&manifests).map(status).collect())
}

/// Sets the values in a JSON merge patch. A null goes back to the default.
pub async fn patch(
    caller: &Caller,
    name: &PluginName,
    patch: Map<String, Value>,
    approval: Approval,
) -> Result<Vec<SettingStatus>> {
    caller.check(approval)?;
    let mut change = caller.change().await?;
    let (plugin, _) = lookup::lock_plugin(&mut change.tx, name).await?;
    set(&mut change, &plugin, patch, approval).await?;
    change.commit().await?;
    if approval.approve {
        activation::activate_waiting(&caller.host, &caller.token.name).await;
    }
    list(&caller.host, name).await
}

/// Applies a merge patch, in a change that holds the team's lock.
pub async fn set(
    change: &mut Change<'_>,
    plugin: &Plugin,
    patch: Map<String, Value>,
    approval: Approval,
) -> Result<()> {
    let host = change.host;
    let tx = &mut change.tx;
    let manifests = manifests(tx, plugin).await?;
    let mut grants = store::team::grants(tx, plugin.team_id).await?;
    let mut audited = Map::new();
    for (name, value) in patch {
        let text = match value {
            Value::Null => {
                check_name(&name)?;
                store::setting::remove(tx, plugin.id, &name).await?;
                audited.insert(name, Value::Null);
                continue;
            }
            Value::String(text) => text,
            other => other.to_string(),
        };
        let setting = declared(&manifests).find(|setting| setting.name == name);
        let setting = setting.ok_or_else(|| invalid!("plugin `{}` declares no setting `{name}`", plugin.name))?;
        // A line break comes along with a secret that is pasted or read from a file.
        let text = if setting.secret { text.trim() } else { &text };
        require!(
            text.len() <= MAX_BYTES && !text.contains('\0'),
            "setting `{name}` may be {MAX_BYTES} bytes long, without NUL"
        );
        require!(
            !setting.secret || text.len() >= MIN_SECRET_BYTES,
            "the secret `{name}` must be {MIN_SECRET_BYTES} bytes or longer"
        );
        let is_url = manifests.iter().any(|manifest| manifest.url_settings.contains(&name));
        let origin = if is_url { Some(admit_url(&setting, text, &mut grants, approval)?) } else { None };
        secrets::put(host, tx, Label(plugin.id, &name), text, setting.secret).await?;
        let shown = match origin {
            _ if setting.secret => "(secret)".to_owned(),
            // The audit log is kept for ever, and the rest of a URL may hold a token.
            Some(origin) => format!("{origin}/…"),
            None => text.to_owned(),
        };
        audited.insert(name, shown.into());
    }
    store::plugin::touch(tx, plugin.id).await?;
    change.set_grants(plugin.team_id, &plugin.team, &grants).await?;
    change.note(plugin.team_id, "plugin.set", plugin, audited.into()).await
}

/// The values that have been set and may be shown, and the names of the secrets.
pub async fn in_the_clear(conn: &mut Conn, plugin: &Plugin) -> Result<(Map<String, Value>, Vec<String>)> {
    let manifests = manifests(conn, plugin).await?;
    let secrets = declared(&manifests).filter(|setting| setting.secret).map(|setting| setting.name).collect_vec();
    let mut shown = Map::new();
    for stored in store::setting::of_plugin(conn, plugin.id).await? {
        if !stored.sealed && !secrets.contains(&stored.name) {
            shown.insert(stored.name, stored.value.into());
        }
    }
    Ok((shown, secrets))
}

/// Checks that a URL is at an origin that the team is granted, or that the approval adds. Returns the origin.
fn admit_url(setting: &Setting, text: &str, grants: &mut Grants, approval: Approval) -> Result<Origin> {
    let within = |error: Invalid| error.within(format_args!("setting `{}`", setting.name));
    let url = origin::parse_url(text).map_err(within)?;
    require!(
        url.username().is_empty() && url.password().is_none(),
        "setting `{}`: a URL cannot hold a user or password",
        setting.name
    );
    let origin = Origin::of(&url);
    if let Some(network) = approval.network() {
        grants.add_origin(origin.clone(), network);
    }
    let network = grants.network(&origin).ok_or_else(|| {
        Error::Forbidden(format!(
            "the team is not granted the origin {origin}: an admin can grant it with `tickhost team grant --origin`, \
             or `--private-origin` if it is on a private network"
        ))
    })?;
    network.check_url(&url).map_err(within)?;
    Ok(origin)
}
