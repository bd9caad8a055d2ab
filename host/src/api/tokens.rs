//! Tokens.

use axum::{Json, http::StatusCode};

use super::{
    Problem, Result, State,
    auth::Caller,
    extract::{JsonBody, Path},
};
use crate::{
    domain::token::Token,
    service::tokens::{self, NewToken},
};

/// Lists the tokens, without their secrets.
#[utoipa::path(get, path = "/v1/tokens", operation_id = "list_tokens", responses((status = 200, body = Vec<Token>), (status = "4XX", body = Problem)))]
pub async fn list(host: State) -> Result<Json<Vec<Token>>> {
    Ok(Json(tokens::list(&host).await?))
}

/// Makes a token.
#[utoipa::path(
    post, path = "/v1/tokens", operation_id = "create_token", request_body = Token,
    responses((status = 201, body = NewToken), (status = "4XX", body = Problem)),
)]
pub async fn create(host: State, JsonBody(token): JsonBody<Token>) -> Result<(StatusCode, Json<NewToken>)> {
    Ok((StatusCode::CREATED, Json(tokens::create(&host, token).await?)))
}

/// Revokes a token, on every host at once.
#[utoipa::path(
    delete, path = "/v1/tokens/{name}", operation_id = "revoke_token", params(("name" = String, Path)),
    responses((status = 204, description = "It is revoked"), (status = "4XX", body = Problem)),
)]
pub async fn revoke(host: State, caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    tokens::revoke(&host, &caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
