//! Shows and changes what a team's plugins may reach.

use crate::{
    domain::access::grant::Grants,
    host::Host,
    service::{Error, Result, change::Caller, lookup, plugins::activation},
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
    change.set_grants(id, team, grants).await?;
    change.commit().await?;
    activation::activate_waiting(&caller.host, &caller.token.name).await;
    Ok(())
}
