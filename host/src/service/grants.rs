//! Shows and replaces a team's grants.

use super::{Host, Result, install, plugins};
use crate::{
    domain::grant::Grants,
    store::{self, db::Purpose},
};

pub async fn show(host: &Host, team: &str) -> Result<Grants> {
    let conn = &mut host.db.read().await?;
    let team = plugins::find_team(conn, team).await?;
    Ok(store::team::grants(conn, team).await?)
}

/// Also activates the versions that were waiting for them.
pub async fn replace(host: &Host, team: &str, grants: Grants) -> Result<Grants> {
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    let team = plugins::find_team(&mut tx, team).await?;
    store::team::lock(&mut tx, team).await?;
    store::team::set_grants(&mut tx, team, &grants).await?;
    for plugin in store::plugin::list(&mut tx, team).await? {
        store::plugin::touch(&mut tx, plugin.id).await?;
    }
    tx.commit().await?;
    host.signals.changed();
    install::activate_waiting(host).await?;
    Ok(grants)
}
