//! Lets a request through by its bearer token or the console's cookie, or an event request by its signature.

use axum::{
    Extension,
    extract::{FromRequestParts, Request},
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
    middleware::Next,
    response::Response,
};
use cookie::Cookie;

use super::{Problem, Result, State, extract, extract::Path};
use crate::{
    domain::access::{
        provider::Provider,
        token::{Need, Resource},
    },
    protocol::trigger::TriggerName,
    service::{
        access::{tokens, tokens::Credential},
        change::Caller,
        intake::request_memory::RequestMemory,
        triggers::signing,
    },
};

pub const COOKIE: &str = "tickhost";
/// A page of another origin cannot send this header, because the host answers no preflight request.
const OWN_PAGE: &str = "x-tickhost-console";
const SEND_A_TOKEN: &str = "send a token in the header `Authorization: Bearer TOKEN`";

/// [`by_token`] has put the caller among the request's extensions.
impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.remove().ok_or_else(|| unauthorized("this needs a token"))
    }
}

/// What a route asks of a token.
#[derive(Clone, Copy)]
pub struct Needs {
    pub to_read: Need,
    pub to_write: Need,
}

/// Lets a request through if its token or cookie has what the route needs.
pub async fn by_token(
    host: State,
    Extension(needs): Extension<Needs>,
    resource: Path<Resource>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let only_reads = matches!(*request.method(), Method::GET | Method::HEAD);
    let credential = credential(request.headers(), only_reads)?;
    let token = tokens::identify(&host, credential).await?;
    let need = if only_reads { needs.to_read } else { needs.to_write };
    if !token.allows(need, &resource.0) {
        let role = <&str>::from(token.role);
        let team = token.team.as_ref().map(|team| format!(" in team `{team}`")).unwrap_or_default();
        let detail = format!("token `{}` has the role {role}{team}, which may not do this", token.name);
        return Err(Problem::new(StatusCode::FORBIDDEN, detail));
    }
    request.extensions_mut().insert(Caller { host: host.0, token });
    Ok(next.run(request).await)
}

/// Lets events through by their signature, or else by their token. The signature is over the body as it was sent,
/// so nothing is unpacked or parsed for a stranger.
pub async fn by_signature_or_token(
    host: State,
    needs: Extension<Needs>,
    resource: Path<Resource>,
    Path(name): Path<TriggerName>,
    memory: RequestMemory,
    request: Request,
    next: Next,
) -> Result<Response> {
    let is_signed = Provider::of_request(request.headers()).is_some();
    if bearer(request.headers()).is_some() || !is_signed && cookie(request.headers()).is_some() {
        return by_token(host, needs, resource, request, next).await;
    }
    if !is_signed {
        return Err(unauthorized(format!("{SEND_A_TOKEN}, or a signature: has the sender been given the secret?")));
    }
    if request.uri().query().is_some() {
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            "a signature does not cover the query, so a URL with `?` needs a token",
        ));
    }
    let keys = signing::intake_keys(&host, &name).await?;
    let (queue, keys) =
        keys.ok_or_else(|| unauthorized("there is no queue here that has a signing secret for its `provider`"))?;
    let (mut head, body) = request.into_parts();
    let body = extract::read(&host, &memory, body, host.config.limits.request_size).await?;
    let signer = keys.verify(&head.headers, host.db.clock().now(), &body).map_err(|error| {
        host.metrics.observe_refused_signature(&queue);
        unauthorized(error.0)
    })?;
    head.extensions.insert(signer);
    Ok(next.run(Request::from_parts(head, body.into())).await)
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(secret)
}

pub fn cookie(headers: &HeaderMap) -> Option<&str> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies.find(|cookie| cookie.name() == COOKIE)?.value_raw()
}

fn credential(headers: &HeaderMap, only_reads: bool) -> Result<Credential<'_>> {
    match (bearer(headers), cookie(headers)) {
        (Some(secret), _) => Ok(Credential::Token(secret.trim())),
        (None, Some(secret)) if only_reads || headers.contains_key(OWN_PAGE) => Ok(Credential::SignIn(secret)),
        (None, Some(_)) => {
            Err(Problem::new(StatusCode::FORBIDDEN, "the cookie counts only on the console's own pages"))
        }
        (None, None) => Err(unauthorized(SEND_A_TOKEN)),
    }
}

fn unauthorized(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}
