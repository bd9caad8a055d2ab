//! Shows and sets a plugin's own settings, secrets among them.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::PluginName;
use crate::{
    db::{Conn, Purpose},
    domain::{
        Invalid,
        access::{
            grant::{Approval, Grants},
            origin,
            origin::Origin,
            vault::Label,
        },
        check_name,
        id::PluginId,
        invalid,
        plugin::{
            manifest::Manifest,
            settings::{MAX_BYTES, MIN_SECRET_BYTES, Setting},
        },
        require,
    },
    host::Host,
    service::{
        Error, Result,
        access::teams,
        change::{Caller, Change},
        plugins,
    },
    store,
    store::{plugin::Plugin, setting::Stored},
};

#[derive(Debug, Serialize, ToSchema)]
pub struct SettingStatus {
    pub name: String,
    pub description: String,
    pub secret: bool,
    /// Whether the team has given it a value.
    pub set: bool,
    /// That value, unless it is a secret.
    pub value: Option<String>,
    pub default: Option<String>,
}

/// The manifests of the waiting and the active version, so that an upload can be set up before it runs.
async fn manifests(conn: &mut Conn, plugin: &Plugin) -> Result<Vec<Manifest>> {
    let mut manifests = Vec::new();
    for version in [plugin.waiting, plugin.active].into_iter().flatten() {
        manifests.push(store::plugin::version(conn, version).await?.manifest);
    }
    Ok(manifests)
}

/// Each setting once. It is a secret if either version says so.
fn declared(manifests: &[Manifest]) -> impl Iterator<Item = Setting> {
    let all = || manifests.iter().flat_map(|manifest| &manifest.settings);
    let is_secret = move |name: &str| all().any(|setting| setting.name == name && setting.secret);
    all()
        .unique_by(|setting| &setting.name)
        .map(move |setting| Setting { secret: is_secret(&setting.name), ..setting.clone() })
}

pub async fn list(host: &Host, name: &PluginName) -> Result<Vec<SettingStatus>> {
    let conn = &mut host.db.read().await?;
    let plugin = plugins::find(conn, name).await?;
    let stored = store::setting::of_plugin(conn, plugin.id).await?;
    let status = |Setting { name, description, default, secret }| {
        let stored = stored.iter().find(|stored| stored.name == name);
        let secret = secret || stored.is_some_and(|stored| stored.sealed);
        let value = stored.filter(|_| !secret).map(|stored| stored.value.clone());
        SettingStatus { name, description, secret, set: stored.is_some(), value, default }
    };
    Ok(declared(&manifests(conn, &plugin).await?).map(status).collect())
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
    let (plugin, _) = plugins::lock(&mut change.tx, name).await?;
    set(&mut change, &plugin, patch, approval).await?;
    change.commit().await?;
    if approval.approve {
        super::install::activate_waiting(&caller.host, &caller.token.name).await;
    }
    list(&caller.host, name).await
}

/// The change holds the team's lock.
pub async fn set(
    change: &mut Change<'_>,
    plugin: &Plugin,
    patch: Map<String, Value>,
    approval: Approval,
) -> Result<()> {
    let (host, tx) = (change.host, &mut change.tx);
    let (manifests, mut grants) = (manifests(tx, plugin).await?, store::team::grants(tx, plugin.team_id).await?);
    let mut noted = Map::new();
    for (name, value) in patch {
        let text = match value {
            Value::Null => {
                check_name(&name)?;
                store::setting::remove(tx, plugin.id, &name).await?;
                noted.insert(name, Value::Null);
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
        // The log is for ever, and the rest of a URL may hold a token.
        let shown = match manifests.iter().any(|manifest| manifest.url_settings.contains(&name)) {
            true => format!("{}/…", admit_url(&setting, text, &mut grants, approval)?),
            false => text.to_owned(),
        };
        put(host, tx, Label(plugin.id, &name), text, setting.secret).await?;
        noted.insert(name, if setting.secret { "(secret)" } else { &shown }.into());
    }
    store::plugin::touch(tx, plugin.id).await?;
    teams::set_grants(change, plugin.team_id, &plugin.team, &grants).await?;
    change.note(plugin.team_id, "plugin.set", plugin, noted.into()).await
}

/// The values that have been set and may be shown, and the names of the secrets.
pub async fn in_the_clear(conn: &mut Conn, plugin: &Plugin) -> Result<(Map<String, Value>, Vec<String>)> {
    let secrets = declared(&manifests(conn, plugin).await?)
        .filter(|setting| setting.secret)
        .map(|setting| setting.name)
        .collect_vec();
    let shown = store::setting::of_plugin(conn, plugin.id)
        .await?
        .into_iter()
        .filter(|stored| !stored.sealed && !secrets.contains(&stored.name));
    Ok((shown.map(|stored| (stored.name, stored.value.into())).collect(), secrets))
}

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
            "the team is not granted the origin {origin}: an admin can grant it with `tickhost team grant --origin`, or `--private-origin` if it is on a private network"
        ))
    })?;
    network.check_url(&url).map_err(within)?;
    Ok(origin)
}

pub async fn put(host: &Host, tx: &mut Conn, label: Label<'_>, text: &str, sealed: bool) -> Result<()> {
    let value = if sealed { host.vault.seal(label, text)? } else { text.to_owned() };
    Ok(store::setting::set(tx, Stored { plugin: label.0, name: label.1.to_owned(), value, sealed }).await?)
}

/// A version may make a secret of a setting that was stored in the clear.
pub async fn seal_new_secrets(host: &Host, tx: &mut Conn, plugin: PluginId, manifest: &Manifest) -> Result<()> {
    for stored in store::setting::of_plugin(tx, plugin).await? {
        if !stored.sealed && manifest.settings.iter().any(|setting| setting.secret && setting.name == stored.name) {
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
