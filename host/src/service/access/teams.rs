//! Teams, their grants and the audit log.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{
    db::{Conn, catalogue},
    domain::{access::grant::Grants, check_name, id::TeamId, require},
    host::Host,
    service::{
        Error, Result,
        change::{Caller, Change},
        paging,
        paging::ByName,
        plugins::install,
    },
    store,
    store::audit,
};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Team {
    pub name: String,
}

pub async fn find(conn: &mut Conn, name: &str) -> Result<TeamId> {
    store::team::find(conn, name).await?.ok_or_else(|| Error::NotFound(format!("there is no team `{name}`")))
}

/// An admin sees every team, and anyone else their own.
pub async fn list(caller: &Caller, page: &ByName) -> Result<Vec<Team>> {
    let mut teams = store::team::list(&mut caller.host.db.read().await?).await?;
    teams.retain(|(_, name)| caller.is_admin() || caller.token.team.as_ref() == Some(name));
    Ok(page.of(teams, |(_, name)| name)?.into_iter().map(|(_, name)| Team { name }).collect())
}

pub async fn create(caller: &Caller, name: &str) -> Result<()> {
    let mut change = caller.change().await?;
    add(&mut change, name).await?;
    change.commit().await
}

pub async fn add(change: &mut Change<'_>, name: &str) -> Result<TeamId> {
    check_name(name)?;
    let id = store::team::create(&mut change.tx, name).await?;
    let id = id.ok_or_else(|| Error::Conflict(format!("there is a team `{name}` already")))?;
    change.note(id, "team.create", name, Value::Null).await?;
    Ok(id)
}

/// Its tokens go with it.
pub async fn remove(caller: &Caller, name: &str) -> Result<()> {
    if name == "default" {
        return Err(Error::Conflict("the team `default` cannot be deleted".into()));
    }
    let mut change = caller.change().await?;
    let id = find(&mut change.tx, name).await?;
    store::team::lock(&mut change.tx, id).await?;
    if let Some(plugin) = store::plugin::list(&mut change.tx, id).await?.first() {
        return Err(Error::Conflict(format!(
            "team `{name}` still has the plugin `{}`: delete that first",
            plugin.name
        )));
    }
    store::team::remove(&mut change.tx, id).await?;
    change.note(id, "team.delete", name, Value::Null).await?;
    change.commit().await
}

pub async fn grants(host: &Host, team: &str) -> Result<Grants> {
    let conn = &mut host.db.read().await?;
    let team = find(conn, team).await?;
    Ok(store::team::grants(conn, team).await?)
}

/// `tag` is that of the grants which the caller has seen, or `*`. Versions that were waiting for the new ones are activated.
pub async fn replace_grants(caller: &Caller, team: &str, grants: &Grants, tag: &str) -> Result<()> {
    let mut change = caller.change().await?;
    let id = find(&mut change.tx, team).await?;
    let old = store::team::lock(&mut change.tx, id).await?;
    if tag != "*" && tag != old.tag() {
        return Err(Error::Outdated("the grants have changed since they were read: read them again".into()));
    }
    set_grants(&mut change, id, team, grants).await?;
    change.commit().await?;
    install::activate_waiting(&caller.host, &caller.token.name).await;
    Ok(())
}

/// The caller holds the team's lock. If anything is taken away, no run that started before can commit.
pub async fn set_grants(change: &mut Change<'_>, id: TeamId, team: &str, grants: &Grants) -> Result<()> {
    let tx = &mut change.tx;
    let before = store::team::grants(tx, id).await?;
    if before == *grants {
        return Ok(());
    }
    for table in grants.tables.keys() {
        require!(
            !catalogue::is_reserved(tx.engine(), table),
            "`{table}` is the host's or the database's own, and cannot be granted"
        );
    }
    store::team::set_grants(tx, id, grants).await?;
    for plugin in store::plugin::list(tx, id).await? {
        store::plugin::touch(tx, plugin.id).await?;
        if !grants.includes(&before) {
            store::lease::revoke(tx, plugin.id, change.host.db.clock().now()).await?;
        }
    }
    change.note(id, "team.grant", team, json!({"before": before, "after": grants})).await
}

/// One team's entries, or all.
pub async fn audit(host: &Host, team: Option<&str>, selection: audit::Selection) -> Result<Vec<audit::Entry>> {
    let (conn, limit) = (&mut host.db.read().await?, paging::size(selection.limit)?);
    let team = match team {
        Some(name) => Some(find(conn, name).await?),
        None => None,
    };
    Ok(audit::list(conn, team, selection, limit).await?)
}
