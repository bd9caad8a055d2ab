//! Tokens.

use axum::{Json, http::StatusCode};

use crate::{
    api::{
        Result, State,
        extract::{JsonBody, Path, Query},
    },
    domain::access::token::Token,
    protocol::{page::ByName, token::NewToken},
    service::{access::tokens, change::Caller},
};

/// Lists the tokens, without their secrets.
#[utoipa::path(
    get,
    path = "/v1/tokens",
    operation_id = "list_tokens",
    params(ByName),
    responses((status = 200, body = Vec<Token>)),
)]
pub async fn list(host: State, Query(page): Query<ByName>) -> Result<Json<Vec<Token>>> {
    Ok(Json(tokens::list(&host, &page).await?))
}

/// Makes a token.
#[utoipa::path(
    post,
    path = "/v1/tokens",
    operation_id = "create_token",
    request_body = Token,
    responses((status = 201, body = NewToken)),
)]
pub async fn create(caller: Caller, JsonBody(token): JsonBody<Token>) -> Result<(StatusCode, Json<NewToken>)> {
    Ok((StatusCode::CREATED, Json(tokens::create(&caller, token).await?)))
}

/// Revokes a token, on every host at once.
#[utoipa::path(
    delete,
    path = "/v1/tokens/{name}",
    operation_id = "revoke_token",
    params(("name" = String, Path)),
    responses((status = 204, description = "It is revoked")),
)]
pub async fn revoke(caller: Caller, Path(name): Path<String>) -> Result<StatusCode> {
    tokens::revoke(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
