//! Uploads and lists plugins.

use axum::{Json, http::StatusCode};

use super::{
    Problem, Result, State,
    auth::{self, Caller},
    extract::{Body, Path, Query},
};
use crate::{
    domain::grant::Approval,
    service::{
        install::{self, Installed},
        plugins::{self, PluginName, PluginStatus},
    },
};

/// Uploads a component. Its manifest names the plugin.
#[utoipa::path(
    post, path = "/v1/teams/{team}/plugins", operation_id = "upload_plugin", params(("team" = String, Path), Approval),
    request_body(content_type = "application/wasm"),
    responses(
        (status = 201, description = "It is active", body = PluginStatus),
        (status = 202, description = "It is waiting, and any older version runs on", body = PluginStatus),
        (status = 200, description = "It was active already", body = PluginStatus),
        (status = "4XX", body = Problem),
    ),
)]
pub async fn upload(
    host: State,
    Path(team): Path<String>,
    caller: Caller,
    Query(approval): Query<Approval>,
    Body(component): Body<64>,
) -> Result<(StatusCode, Json<PluginStatus>)> {
    let (installed, plugin) =
        install::upload(&host, &team, &component, auth::check_approval(&caller, approval)?).await?;
    let status = match installed {
        Installed::Activated => StatusCode::CREATED,
        Installed::Waiting => StatusCode::ACCEPTED,
        Installed::Unchanged => StatusCode::OK,
    };
    Ok((status, Json(plugins::show(&host, &PluginName { team, plugin }).await?)))
}

/// Lists a team's plugins, with their triggers.
#[utoipa::path(
    get, path = "/v1/teams/{team}/plugins", operation_id = "list_plugins", params(("team" = String, Path)),
    responses((status = 200, body = Vec<PluginStatus>), (status = "4XX", body = Problem)),
)]
pub async fn list(host: State, Path(team): Path<String>) -> Result<Json<Vec<PluginStatus>>> {
    Ok(Json(plugins::list(&host, &team).await?))
}

/// Shows a plugin, with its triggers.
#[utoipa::path(
    get, path = "/v1/teams/{team}/plugins/{plugin}", operation_id = "show_plugin", params(PluginName),
    responses((status = 200, body = PluginStatus), (status = "4XX", body = Problem)),
)]
pub async fn show(host: State, Path(name): Path<PluginName>) -> Result<Json<PluginStatus>> {
    Ok(Json(plugins::show(&host, &name).await?))
}
