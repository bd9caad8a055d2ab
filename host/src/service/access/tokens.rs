//! Makes, checks, lists and revokes tokens, and signs in with them.

use chrono::TimeDelta;
use serde_json::{Value, json};

use crate::{
    db::Purpose,
    domain::{
        access::{
            token,
            token::{Role, Token},
        },
        check_name,
        id::{TeamId, TriggerId},
        invalid, require,
        trigger::Source,
    },
    host::Host,
    protocol::{page::ByName, token::NewToken, trigger::TriggerName},
    service::{
        Error, Result,
        change::{Caller, Change, HOST},
        lookup, paging,
    },
    store,
};

/// The name of the token that a host is started with.
const FIRST: &str = "admin";

pub const SIGN_IN_LASTS: TimeDelta = TimeDelta::hours(12);

/// A secret that shows who is calling.
pub enum Credential<'a> {
    Token(&'a str),
    SignIn(&'a str),
}

pub async fn identify(host: &Host, credential: Credential<'_>) -> Result<Token> {
    find(host, credential).await.map_err(Error::for_stranger)
}

async fn find(host: &Host, credential: Credential<'_>) -> Result<Token> {
    let conn = &mut host.db.read().await?;
    let now = host.db.clock().now();
    let found = match credential {
        Credential::Token(secret) => store::token::find(conn, secret).await?.ok_or("the token is not known"),
        Credential::SignIn(secret) => store::token::signed_in(conn, secret, now).await?.ok_or("the sign-in has ended"),
    };
    let token = found.map_err(|reason| Error::Unauthenticated(reason.into()))?;
    match token.expires_at {
        Some(at) if at <= now => Err(Error::Unauthenticated(format!("the token expired at {at:?}"))),
        _ => Ok(token),
    }
}

/// Returns a secret that stands for the caller's token for a while, so that no browser keeps the token.
pub async fn sign_in(Caller { host, token }: &Caller) -> Result<String> {
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    let now = host.db.clock().now();
    let secret = token::secret();
    store::token::sign_in(&mut tx, &token.name, &secret, now..now + SIGN_IN_LASTS).await?;
    tx.commit().await?;
    Ok(secret)
}

pub async fn sign_out(host: &Host, secret: &str) -> Result<()> {
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    store::token::sign_out(&mut tx, secret).await?;
    Ok(tx.commit().await?)
}

pub async fn create(caller: &Caller, token: Token) -> Result<NewToken> {
    let host = &*caller.host;
    check_name(&token.name)?;
    for name in [&token.team, &token.plugin, &token.trigger].into_iter().flatten() {
        check_name(name)?;
    }
    let now = host.db.clock().now();
    require!(token.expires_at.is_none_or(|at| at > now), "`expires-at` has passed");
    let (team, trigger) = find_scope(host, token.clone()).await?;

    let mut change = caller.change().await?;
    let secret = token::secret();
    if !store::token::create(&mut change.tx, &token, &secret, team, trigger, now).await? {
        return Err(Error::Conflict(format!("there is a token `{}` already", token.name)));
    }
    change.note(None, "token.create", &token.name, json!(token)).await?;
    change.commit().await?;
    Ok(NewToken { secret })
}

/// The team and the trigger to which a token is confined, as far as its role has them.
async fn find_scope(host: &Host, token: Token) -> Result<(Option<TeamId>, Option<TriggerId>)> {
    match (token.role, token.team, token.plugin, token.trigger) {
        (Role::Admin | Role::Monitor, None, None, None) => Ok((None, None)),
        (Role::Developer | Role::Viewer, Some(team), None, None) => {
            let team = lookup::team(&mut host.db.read().await?, &team).await?;
            Ok((Some(team), None))
        }
        (Role::Intake, Some(team), Some(plugin), Some(trigger)) => {
            let trigger = lookup::trigger(host, &TriggerName { team, plugin, trigger }).await?;
            if !matches!(trigger.source(), Source::Queue(_) | Source::Timer) {
                return Err(lookup::wrong_kind(&trigger, "queue or timer"));
            }
            Ok((Some(trigger.owner.team_id), Some(trigger.id)))
        }
        _ => Err(Error::Invalid(invalid!(
            "an admin's or monitor's token names no team, a developer's or viewer's only a `team`, \
             and an intake token a `team`, `plugin` and `trigger`"
        ))),
    }
}

pub async fn list(host: &Host, page: &ByName) -> Result<Vec<Token>> {
    let tokens = store::token::list(&mut host.db.read().await?).await?;
    Ok(paging::by_name(page, tokens, |token| &token.name)?)
}

pub async fn revoke(caller: &Caller, name: &str) -> Result<()> {
    if caller.token.name == name {
        return Err(Error::Conflict("a token cannot revoke itself: use another admin's".into()));
    }
    let mut change = caller.change().await?;
    let token = store::token::by_name(&mut change.tx, name).await?;
    let token = token.ok_or_else(|| Error::NotFound(format!("there is no token `{name}`")))?;
    store::token::remove(&mut change.tx, name).await?;
    change.note(None, "token.revoke", name, json!(token)).await?;
    change.commit().await
}

/// Stores the admin token that the host was given. Without one, it makes one if the database has
/// no token at all, and stores that only once `hand_over` has taken it.
pub async fn provide_first(host: &Host, hand_over: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let given = host.config.admin_token.as_deref();
    let mut change = Change::begin(host, HOST).await?;
    let tx = &mut change.tx;
    match given {
        Some(secret) if store::token::find(tx, secret).await?.is_none() => store::token::remove(tx, FIRST).await?,
        None if store::token::list(tx).await?.is_empty() => {}
        _ => return Ok(()),
    }
    let first =
        Token { name: FIRST.into(), role: Role::Admin, team: None, plugin: None, trigger: None, expires_at: None };
    let secret = given.map_or_else(token::secret, str::to_owned);
    // Another host that is starting may have stored its token first.
    if !store::token::create(tx, &first, &secret, None, None, host.db.clock().now()).await? {
        return Ok(());
    }
    change.note(None, "token.create", FIRST, Value::Null).await?;
    if given.is_none() {
        hand_over(&secret)?;
    }
    change.commit().await
}
