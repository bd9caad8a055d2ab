//! Uploads and lists plugins.

use axum::{Json, http::StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    Problem, Result, State,
    extract::{Body, Path, Query},
};
use crate::service::{
    install::{self, Installed},
    plugins::{self, PluginStatus},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct UploadOptions {
    /// Grants the team whatever more the plugin asks for.
    #[serde(default)]
    approve: bool,
}

/// Uploads a component. Its manifest names the plugin.
#[utoipa::path(
    post, path = "/v1/teams/{team}/plugins", operation_id = "upload_plugin", params(("team" = String, Path), UploadOptions),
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
    Query(options): Query<UploadOptions>,
    Body(component): Body<64>,
) -> Result<(StatusCode, Json<PluginStatus>)> {
    let (installed, name) = install::upload(&host, &team, &component, options.approve).await?;
    let status = match installed {
        Installed::Activated => StatusCode::CREATED,
        Installed::Waiting => StatusCode::ACCEPTED,
        Installed::Unchanged => StatusCode::OK,
    };
    Ok((status, Json(plugins::show(&host, &team, &name).await?)))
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
    get, path = "/v1/teams/{team}/plugins/{plugin}", operation_id = "show_plugin", params(("team" = String, Path), ("plugin" = String, Path)),
    responses((status = 200, body = PluginStatus), (status = "4XX", body = Problem)),
)]
pub async fn show(host: State, Path((team, plugin)): Path<(String, String)>) -> Result<Json<PluginStatus>> {
    Ok(Json(plugins::show(&host, &team, &plugin).await?))
}
