//! Teams, their grants and the audit log.

use axum::{
    Json,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
};

use crate::{
    api::{
        Problem, Result, State,
        extract::{JsonBody, Path, Query, SecretBody},
    },
    domain::access::grant::{Approval, Grants},
    protocol::{
        audit::{AuditEntry, AuditPage},
        page::ByName,
        team::{Notices, Team},
    },
    service::{
        access::{audit, grants, teams},
        change::Caller,
        plugins::notices,
    },
};

/// Lists the teams that the token may see.
#[utoipa::path(
    get,
    path = "/v1/teams",
    operation_id = "list_teams",
    params(ByName),
    responses((status = 200, body = Vec<Team>)),
)]
pub async fn list(caller: Caller, Query(page): Query<ByName>) -> Result<Json<Vec<Team>>> {
    Ok(Json(teams::list(&caller, &page).await?))
}

/// Makes a team, with no grants.
#[utoipa::path(
    post,
    path = "/v1/teams",
    operation_id = "create_team",
    request_body = Team,
    responses((status = 201, body = Team)),
)]
pub async fn create(caller: Caller, JsonBody(team): JsonBody<Team>) -> Result<(StatusCode, Json<Team>)> {
    teams::create(&caller, &team.name).await?;
    Ok((StatusCode::CREATED, Json(team)))
}

/// Deletes a team that has no plugins, and its tokens.
#[utoipa::path(
    delete,
    path = "/v1/teams/{team}",
    operation_id = "delete_team",
    params(("team" = String, Path)),
    responses((status = 204, description = "It is gone")),
)]
pub async fn remove(caller: Caller, Path(team): Path<String>) -> Result<StatusCode> {
    teams::remove(&caller, &team).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn tagged(grants: Grants) -> impl IntoResponse {
    ([(header::ETAG, grants.tag())], Json(grants))
}

/// Shows what a team's plugins may reach.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/grants",
    operation_id = "show_grants",
    params(("team" = String, Path)),
    responses((status = 200, body = Grants, headers(("ETag" = String)))),
)]
pub async fn grants(host: State, Path(team): Path<String>) -> Result<impl IntoResponse> {
    Ok(tagged(grants::of_team(&host, &team).await?))
}

/// Replaces a team's grants. If that takes anything away, the team's runs are stopped and start again.
#[utoipa::path(
    put,
    path = "/v1/teams/{team}/grants",
    request_body = Grants,
    params(
        ("team" = String, Path),
        ("If-Match" = String, Header, description = "The `ETag` of the grants that these build on, or `*`"),
    ),
    responses((status = 200, body = Grants, headers(("ETag" = String)))),
)]
pub async fn replace_grants(
    caller: Caller,
    Path(team): Path<String>,
    headers: HeaderMap,
    JsonBody(new): JsonBody<Grants>,
) -> Result<impl IntoResponse> {
    let Some(tag) = headers.get(header::IF_MATCH).and_then(|tag| tag.to_str().ok()) else {
        let detail = "send `If-Match` with the `ETag` of the grants that you have read, or with `*`";
        return Err(Problem::new(StatusCode::PRECONDITION_REQUIRED, detail));
    };
    grants::replace(&caller, &team, &new, tag).await?;
    Ok(tagged(new))
}

/// Names the URL that is told of the team's dead tasks and overdue schedules.
/// Unsetting the `url` of the plugin `tickhost` ends that.
#[utoipa::path(
    put,
    path = "/v1/teams/{team}/notices",
    operation_id = "set_notices",
    params(("team" = String, Path), Approval),
    request_body = Notices,
    responses((status = 204, description = "It is in force")),
)]
pub async fn notices(
    caller: Caller,
    Path(team): Path<String>,
    Query(approval): Query<Approval>,
    SecretBody(body): SecretBody<Notices>,
) -> Result<StatusCode> {
    notices::set_url(&caller, team, body.url, approval).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Lists every change, the newest first.
#[utoipa::path(get, path = "/v1/audit", params(AuditPage), responses((status = 200, body = Vec<AuditEntry>)))]
pub async fn audit(host: State, Query(page): Query<AuditPage>) -> Result<Json<Vec<AuditEntry>>> {
    Ok(Json(audit::list(&host, None, page).await?))
}

/// Lists the changes to a team and its plugins, the newest first.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/audit",
    params(("team" = String, Path), AuditPage),
    responses((status = 200, body = Vec<AuditEntry>)),
)]
pub async fn team_audit(
    host: State,
    Path(team): Path<String>,
    Query(page): Query<AuditPage>,
) -> Result<Json<Vec<AuditEntry>>> {
    Ok(Json(audit::list(&host, Some(&team), page).await?))
}
