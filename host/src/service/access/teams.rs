//! Lists, makes and deletes teams.

use serde_json::Value;

use crate::{
    domain::{check_name, id::TeamId},
    protocol::{page::ByName, team::Team},
    service::{
        Error, Result,
        change::{Caller, Change},
        lookup, paging,
    },
    store,
};

/// Lists every team for an admin, and their own for anyone else.
pub async fn list(caller: &Caller, page: &ByName) -> Result<Vec<Team>> {
    let mut teams = store::team::list(&mut caller.host.db.read().await?).await?;
    teams.retain(|(_, name)| caller.is_admin() || caller.token.team.as_ref() == Some(name));
    let teams = paging::by_name(page, teams, |(_, name)| name)?;
    Ok(teams.into_iter().map(|(_, name)| Team { name }).collect())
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

/// Deletes a team that has no plugins, and its tokens.
pub async fn remove(caller: &Caller, name: &str) -> Result<()> {
    if name == "default" {
        return Err(Error::Conflict("the team `default` cannot be deleted".into()));
    }
    let mut change = caller.change().await?;
    let id = lookup::team(&mut change.tx, name).await?;
    store::team::lock(&mut change.tx, id).await?;
    if let Some(plugin) = store::plugin::list(&mut change.tx, id).await?.first() {
        let message = format!("team `{name}` still has the plugin `{}`: delete that first", plugin.name);
        return Err(Error::Conflict(message));
    }
    store::team::remove(&mut change.tx, id).await?;
    change.note(id, "team.delete", name, Value::Null).await?;
    change.commit().await
}
