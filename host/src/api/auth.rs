//! Lets a request through by its bearer token, or an event request by its signature.

use axum::{
    Extension,
    extract::{FromRequestParts, Request},
    http::{HeaderMap, Method, StatusCode, header, request::Parts},
    middleware::Next,
    response::Response,
};

use super::{
    Problem, Result, State,
    extract::{self, Path},
};
use crate::{
    domain::{
        signature,
        token::{Need, Subject, Token},
    },
    service::{Host, change::Caller, signing, triggers::TriggerName},
    store,
};

/// The layers below have put it there.
impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.remove().ok_or_else(|| unauthorized("this needs a token"))
    }
}

/// What a route needs for reading, and for anything else.
#[derive(Clone, Copy)]
pub struct Needs(pub Need, pub Need);

pub async fn by_token(
    host: State,
    Extension(needs): Extension<Needs>,
    subject: Path<Subject>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let token = identify(&host, request.headers()).await?;
    let need = if matches!(*request.method(), Method::GET | Method::HEAD) { needs.0 } else { needs.1 };
    if !token.allows(need, &subject.0) {
        let (name, role) = (&token.name, <&str>::from(token.role));
        let team = token.team.as_ref().map(|team| format!(" in team `{team}`")).unwrap_or_default();
        return Err(Problem::new(
            StatusCode::FORBIDDEN,
            format!("token `{name}` has the role {role}{team}, which may not do this"),
        ));
    }
    request.extensions_mut().insert(Caller { host: host.0, token });
    Ok(next.run(request).await)
}

/// The signature is over the body as it was sent, so nothing is unpacked or parsed for a stranger.
pub async fn by_signature_or_token(
    host: State,
    needs: Extension<Needs>,
    subject: Path<Subject>,
    Path(name): Path<TriggerName>,
    request: Request,
    next: Next,
) -> Result<Response> {
    if bearer(request.headers()).is_some() || !request.headers().contains_key(signature::SIGNATURE) {
        return by_token(host, needs, subject, request, next).await;
    }
    if request.uri().query().is_some() {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a signature does not cover the query, so `at` needs a token"));
    }
    let keys = signing::intake_keys(&host, &name).await?;
    let keys = keys.ok_or_else(|| unauthorized("there is no queue here that has a signing secret"))?;
    let (head, body) = request.into_parts();
    let body = extract::read(&host, body, host.config.limits.request_size).await?;
    keys.verify(&head.headers, host.db.clock().now(), &body).map_err(|error| unauthorized(error.0))?;
    Ok(next.run(Request::from_parts(head, body.into())).await)
}

fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(secret)
}

async fn identify(host: &Host, headers: &HeaderMap) -> Result<Token> {
    let secret =
        bearer(headers).ok_or_else(|| unauthorized("send a token in the header `Authorization: Bearer TOKEN`"))?;
    let token = store::token::find(&mut host.db.read().await?, secret.trim()).await?;
    let token = token.ok_or_else(|| unauthorized("the token is not known"))?;
    match token.expires_at {
        Some(at) if at <= host.db.clock().now() => Err(unauthorized(format!("the token expired at {at:?}"))),
        _ => Ok(token),
    }
}

fn unauthorized(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, detail)
}
