//! Bearer tokens.

use axum::{
    extract::Request,
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::{Problem, Result, State};
use crate::store;

pub async fn require_token(host: State, request: Request, next: Next) -> Result<Response> {
    let credentials =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let refusal = match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        None => "send a token in the header `Authorization: Bearer TOKEN`",
        Some((_, token)) => {
            let valid = store::token::is_valid(&mut host.db.read().await?, token.trim()).await?;
            if valid {
                return Ok(next.run(request).await);
            }
            "the token is not known"
        }
    };
    Ok(([(header::WWW_AUTHENTICATE, "Bearer")], Problem::new(StatusCode::UNAUTHORIZED, refusal)).into_response())
}
