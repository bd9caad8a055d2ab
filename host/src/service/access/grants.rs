//! Shows and changes what a team's plugins may reach.

use serde_json::json;

use crate::{
    db::catalogue,
    domain::{access::grant::Grants, id::TeamId, require},
    host::Host,
    service::{
        Error, Result,
        change::{Caller, Change},
        lookup,
        plugins::activation,
    },
    store,
};

pub async fn of_team(host: &Host, team: &str) -> Result<Grants> {
    let conn = &mut host.db.read().await?;
    let team = lookup::team(conn, team).await?;
    Ok(store::team::grants(conn, team).await?)
}

/// Replaces a team's grants, and activates the versions that were waiting for the new ones. `tag` is that of the
/// grants which the caller has seen, or `*`.
pub async fn replace(caller: &Caller, team: &str, grants: &Grants, tag: &str) -> Result<()> {
    let mut change = caller.change().await?;
    let id = lookup::team(&mut change.tx, team).await?;
    let old = store::team::lock(&mut change.tx, id).await?;
    if tag != "*" && tag != old.tag() {
        return Err(Error::Outdated("the grants have changed since they were read: read them again".into()));
    }
    set(&mut change, id, team, grants).await?;
    change.commit().await?;
    activation::activate_waiting(&caller.host, &caller.token.name).await;
    Ok(())
}

/// Stores a team's grants, in a change that holds the team's lock. If anything is taken away, no run that started
/// before can commit.
pub async fn set(change: &mut Change<'_>, id: TeamId, team: &str, grants: &Grants) -> Result<()> {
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
