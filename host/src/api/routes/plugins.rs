//! Plugins and their versions.

use axum::{
    Json,
    body::{Body, Bytes},
    http::StatusCode,
};
use utoipa::IntoResponses;

use crate::{
    api::{
        Result, State, extract,
        extract::{JsonBody, Path, Query},
    },
    domain::{access::grant::Approval, id::VersionId},
    protocol::{
        page::ByName,
        plugin::{PluginName, PluginStatus, Staged, Switch, VersionNumber, VersionPage, VersionStatus},
        removal::{Deletion, Removed},
    },
    service::{
        change::Caller,
        intake::request_memory::RequestMemory,
        paging, plugins,
        plugins::{install, install::Installed},
    },
};

#[derive(IntoResponses)]
#[expect(dead_code, reason = "it only describes what `installation` answers")]
enum Installation {
    /// It is active.
    #[response(status = 201)]
    Activated(PluginStatus),
    /// It is waiting, and any older version runs on.
    #[response(status = 202)]
    Waiting(PluginStatus),
    /// It was active already.
    #[response(status = 200)]
    Unchanged(PluginStatus),
}

type Answer = Result<(StatusCode, Json<PluginStatus>)>;

/// Answers with the plugin's status, under the HTTP status that tells what has become of the version.
async fn installation(caller: &Caller, name: &PluginName, installed: Installed) -> Answer {
    let status = match installed {
        Installed::Activated => StatusCode::CREATED,
        Installed::Waiting => StatusCode::ACCEPTED,
        Installed::Unchanged => StatusCode::OK,
    };
    Ok((status, Json(plugins::show(&caller.host, name).await?)))
}

async fn read_component(caller: &Caller, memory: &RequestMemory, body: Body) -> Result<Bytes> {
    let component = extract::read(&caller.host, memory, body, caller.host.config.limits.upload_size).await?;
    // The component's machine code and the statement that stores it are in memory one after the other.
    memory.take(3 * component.len()).await?;
    Ok(component)
}

/// Uploads a component. Its manifest names the plugin.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins",
    operation_id = "upload_plugin",
    params(("team" = String, Path), Approval),
    request_body(content_type = "application/wasm"),
    responses(Installation),
)]
pub async fn upload(
    caller: Caller,
    Path(team): Path<String>,
    Query(approval): Query<Approval>,
    memory: RequestMemory,
    body: Body,
) -> Answer {
    let component = read_component(&caller, &memory, body).await?;
    let (installed, name) = install::upload(&caller, team, &component, approval).await?;
    installation(&caller, &name, installed).await
}

/// Stores a component as a version without activating it, for a dry run.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/versions",
    operation_id = "stage_version",
    params(("team" = String, Path)),
    request_body(content_type = "application/wasm"),
    responses((status = 200, body = Staged)),
)]
pub async fn stage(
    caller: Caller,
    Path(team): Path<String>,
    memory: RequestMemory,
    body: Body,
) -> Result<Json<Staged>> {
    let component = read_component(&caller, &memory, body).await?;
    Ok(Json(install::stage(&caller, team, &component).await?))
}

/// Makes a stored version the active one, on every host. With `approve`, this is how an admin approves it.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/versions/{version}/activate",
    params(PluginName, VersionNumber, Approval),
    responses(Installation)
)]
pub async fn activate(
    caller: Caller,
    Path(name): Path<PluginName>,
    Path(VersionNumber { version }): Path<VersionNumber>,
    Query(approval): Query<Approval>,
) -> Answer {
    let installed = install::choose(&caller, &name, Some(VersionId(version)), approval).await?;
    installation(&caller, &name, installed).await
}

/// Activates the version that was active before this one.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/rollback",
    params(PluginName, Approval),
    responses(Installation)
)]
pub async fn rollback(caller: Caller, Path(name): Path<PluginName>, Query(approval): Query<Approval>) -> Answer {
    let installed = install::choose(&caller, &name, None, approval).await?;
    installation(&caller, &name, installed).await
}

/// Lists a plugin's versions, the newest first.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/plugins/{plugin}/versions",
    operation_id = "list_versions",
    params(PluginName, VersionPage),
    responses((status = 200, body = Vec<VersionStatus>)),
)]
pub async fn versions(
    host: State,
    Path(name): Path<PluginName>,
    Query(page): Query<VersionPage>,
) -> Result<Json<Vec<VersionStatus>>> {
    let before = page.before.unwrap_or(i64::MAX);
    let limit = paging::size(page.limit)?;
    Ok(Json(plugins::versions(&host, &name, before, limit).await?))
}

/// Lists a team's plugins, with their triggers.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/plugins",
    operation_id = "list_plugins",
    params(("team" = String, Path), ByName),
    responses((status = 200, body = Vec<PluginStatus>)),
)]
pub async fn list(
    host: State,
    Path(team): Path<String>,
    Query(page): Query<ByName>,
) -> Result<Json<Vec<PluginStatus>>> {
    Ok(Json(plugins::list(&host, &team, &page).await?))
}

/// Shows a plugin, with its triggers.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/plugins/{plugin}",
    operation_id = "show_plugin",
    params(PluginName),
    responses((status = 200, body = PluginStatus)),
)]
pub async fn show(host: State, Path(name): Path<PluginName>) -> Result<Json<PluginStatus>> {
    Ok(Json(plugins::show(&host, &name).await?))
}

/// Disables or enables a plugin. Runs under way finish, and tasks wait.
#[utoipa::path(
    patch,
    path = "/v1/teams/{team}/plugins/{plugin}",
    operation_id = "disable_plugin",
    params(PluginName),
    request_body = Switch,
    responses((status = 200, body = PluginStatus)),
)]
pub async fn disable(
    caller: Caller,
    Path(name): Path<PluginName>,
    JsonBody(switch): JsonBody<Switch>,
) -> Result<Json<PluginStatus>> {
    Ok(Json(plugins::disable(&caller, &name, switch.disabled).await?))
}

/// Deletes a plugin with its versions, settings, state and records.
#[utoipa::path(
    delete,
    path = "/v1/teams/{team}/plugins/{plugin}",
    operation_id = "delete_plugin",
    params(PluginName, Deletion),
    responses((status = 200, body = Removed)),
)]
pub async fn remove(
    caller: Caller,
    Path(name): Path<PluginName>,
    Query(deletion): Query<Deletion>,
) -> Result<Json<Removed>> {
    Ok(Json(plugins::remove(&caller, &name, deletion.discard_tasks).await?))
}
