//! Makes, lists and revokes tokens.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Error, Host, Result, plugins,
    triggers::{self, TriggerName},
};
use crate::{
    domain::{
        invalid,
        manifest::check_name,
        require,
        token::{self, Role, Token},
        trigger::Source,
    },
    store::{self, db::Purpose},
};

/// The name of the token that a host is started with.
const FIRST: &str = "admin";

#[derive(Serialize, ToSchema)]
pub struct NewToken {
    /// Shown only this once.
    secret: String,
}

pub async fn create(host: &Host, token: Token) -> Result<NewToken> {
    let Token { name, role, team, plugin, trigger, expires_at } = token.clone();
    [&Some(name.clone()), &team, &plugin, &trigger].into_iter().flatten().try_for_each(|name| check_name(name))?;
    let now = host.db.clock().now();
    require!(expires_at.is_none_or(|at| at > now), "`expires-at` has passed");
    let (team, trigger) = match (role, team, plugin, trigger) {
        (Role::Admin, None, None, None) => (None, None),
        (Role::Developer | Role::Viewer, Some(team), None, None) => (Some(plugins::find_team(&mut host.db.read().await?, &team).await?), None),
        (Role::Intake, Some(team), Some(plugin), Some(trigger)) => {
            let trigger = triggers::find(host, &TriggerName { team, plugin, trigger }).await?;
            if !matches!(trigger.source(), Source::Queue(_) | Source::Timer) {
                return Err(triggers::wrong_kind(&trigger, "queue or timer"));
            }
            (Some(trigger.owner.team_id), Some(trigger.id))
        }
        _ => return Err(invalid!("an admin's token names no team, a developer's or viewer's only a `team`, and an intake token a `team`, `plugin` and `trigger`").into()),
    };
    let (mut tx, secret) = (host.db.begin(Purpose::Bookkeeping).await?, token::secret());
    if !store::token::create(&mut tx, &token, &secret, team, trigger, now).await? {
        return Err(Error::Conflict(format!("there is a token `{name}` already")));
    }
    tx.commit().await?;
    Ok(NewToken { secret })
}

pub async fn list(host: &Host) -> Result<Vec<Token>> {
    Ok(store::token::list(&mut host.db.read().await?).await?)
}

pub async fn revoke(host: &Host, caller: &Token, name: &str) -> Result<()> {
    if caller.name == name {
        return Err(Error::Conflict("a token cannot revoke itself: use another admin's".into()));
    }
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    if !store::token::remove(&mut tx, name).await? {
        return Err(Error::NotFound(format!("there is no token `{name}`")));
    }
    Ok(tx.commit().await?)
}

/// Stores the admin token that the host was given. Without one, it makes and returns one if the
/// database has no token at all.
pub async fn provide_first(host: &Host) -> Result<Option<String>> {
    let (given, mut tx) = (host.config.admin_token.as_deref(), host.db.begin(Purpose::Bookkeeping).await?);
    let is_settled = match given {
        Some(secret) => store::token::find(&mut tx, secret).await?.is_some(),
        None => !store::token::list(&mut tx).await?.is_empty(),
    };
    if is_settled {
        return Ok(None);
    }
    if given.is_some() {
        store::token::remove(&mut tx, FIRST).await?;
    }
    let first =
        Token { name: FIRST.into(), role: Role::Admin, team: None, plugin: None, trigger: None, expires_at: None };
    let secret = given.map_or_else(token::secret, str::to_owned);
    let made = store::token::create(&mut tx, &first, &secret, None, None, host.db.clock().now()).await?;
    tx.commit().await?;
    Ok((made && given.is_none()).then_some(secret))
}
