//! Shows and edits triggers.

use axum::Json;
use serde_json::{Map, Value};

use super::{
    Problem, Result, State,
    extract::{JsonBody, Path},
};
use crate::{
    domain::settings::Settings,
    service::triggers::{self, TriggerName, TriggerStatus},
};

/// Shows a trigger's settings and backlog.
#[utoipa::path(
    get, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}", operation_id = "show_trigger", params(TriggerName),
    responses((status = 200, body = TriggerStatus), (status = "4XX", body = Problem)),
)]
pub async fn show(host: State, Path(name): Path<TriggerName>) -> Result<Json<TriggerStatus>> {
    Ok(Json(triggers::status(&host, &triggers::find(&host, &name).await?).await?))
}

/// Overrides settings. Overrides outlive uploads, and a null removes one.
#[utoipa::path(
    patch, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}", operation_id = "override_trigger", params(TriggerName),
    request_body = Settings,
    responses((status = 200, body = TriggerStatus), (status = "4XX", body = Problem)),
)]
pub async fn patch(
    host: State,
    Path(name): Path<TriggerName>,
    JsonBody(patch): JsonBody<Map<String, Value>>,
) -> Result<Json<TriggerStatus>> {
    Ok(Json(triggers::patch(&host, &name, patch).await?))
}
