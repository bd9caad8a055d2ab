//! Shows, edits, adds and removes triggers.

use axum::{Json, http::StatusCode};
use serde_json::{Map, Value};

use crate::{
    api::{
        Result, State,
        extract::{JsonBody, Path, Query},
    },
    domain::trigger::settings::Settings,
    protocol::{
        plugin::PluginName,
        removal::{Deletion, Removed},
        trigger::{Addition, TriggerName, TriggerStatus},
    },
    service::{change::Caller, lookup, triggers, triggers::additions},
};

/// Shows a trigger's settings and backlog.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}",
    operation_id = "show_trigger",
    params(TriggerName),
    responses((status = 200, body = TriggerStatus)),
)]
pub async fn show(host: State, Path(name): Path<TriggerName>) -> Result<Json<TriggerStatus>> {
    let trigger = lookup::trigger(&host, &name).await?;
    Ok(Json(triggers::status(&host, trigger).await?))
}

/// Overrides settings. Overrides outlive uploads, and a null removes one.
#[utoipa::path(
    patch,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}",
    operation_id = "override_trigger",
    params(TriggerName),
    request_body = Settings,
    responses((status = 200, body = TriggerStatus)),
)]
pub async fn patch(
    caller: Caller,
    Path(name): Path<TriggerName>,
    JsonBody(patch): JsonBody<Map<String, Value>>,
) -> Result<Json<TriggerStatus>> {
    Ok(Json(triggers::patch(&caller, &name, patch).await?))
}

/// Adds another trigger for a handler: of the declared kind, or of any if that is `open`. It outlives uploads.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers",
    operation_id = "add_trigger",
    params(PluginName),
    request_body = Addition,
    responses((status = 201, body = TriggerStatus)),
)]
pub async fn add(
    caller: Caller,
    Path(name): Path<PluginName>,
    JsonBody(addition): JsonBody<Addition>,
) -> Result<(StatusCode, Json<TriggerStatus>)> {
    Ok((StatusCode::CREATED, Json(additions::add(&caller, name, addition).await?)))
}

/// Removes a trigger that an admin added, or that is no longer declared, with its records.
#[utoipa::path(
    delete,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}",
    operation_id = "remove_trigger",
    params(TriggerName, Deletion),
    responses((status = 200, body = Removed)),
)]
pub async fn remove(
    caller: Caller,
    Path(name): Path<TriggerName>,
    Query(deletion): Query<Deletion>,
) -> Result<Json<Removed>> {
    Ok(Json(additions::remove(&caller, &name, deletion.discard_tasks).await?))
}
