//! Teams and their grants.

use axum::Json;

use super::{
    Problem, Result, State,
    extract::{JsonBody, Path},
};
use crate::{domain::grant::Grants, service::grants};

/// Shows what a team's plugins may reach.
#[utoipa::path(
    get, path = "/v1/teams/{team}/grants", operation_id = "show_grants", params(("team" = String, Path)),
    responses((status = 200, body = Grants), (status = "4XX", body = Problem)),
)]
pub async fn grants(host: State, Path(team): Path<String>) -> Result<Json<Grants>> {
    Ok(Json(grants::show(&host, &team).await?))
}

/// Replaces a team's grants.
#[utoipa::path(
    put, path = "/v1/teams/{team}/grants", params(("team" = String, Path)), request_body = Grants,
    responses((status = 200, body = Grants), (status = "4XX", body = Problem)),
)]
pub async fn replace_grants(
    host: State,
    Path(team): Path<String>,
    JsonBody(new): JsonBody<Grants>,
) -> Result<Json<Grants>> {
    Ok(Json(grants::replace(&host, &team, new).await?))
}
