//! Plugins' settings and secrets.

use axum::{Json, http::StatusCode};
use serde_json::Value;

use crate::{
    api::{
        Result, State,
        extract::{Path, Query, SecretBody},
    },
    domain::access::grant::Approval,
    protocol::{
        plugin::PluginName,
        setting::{SettingStatus, SigningSecret},
        trigger::TriggerName,
    },
    service::{change::Caller, plugins::settings, triggers::signing},
};

/// Lists a plugin's settings. The values of secrets are left out.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/plugins/{plugin}/settings",
    operation_id = "list_settings",
    params(PluginName),
    responses((status = 200, body = Vec<SettingStatus>)),
)]
pub async fn list(host: State, Path(name): Path<PluginName>) -> Result<Json<Vec<SettingStatus>>> {
    Ok(Json(settings::list(&host, &name).await?))
}

/// Sets settings and secrets, for the runs that start from now on. A null goes back to the default.
#[utoipa::path(
    patch,
    path = "/v1/teams/{team}/plugins/{plugin}/settings",
    operation_id = "set_settings",
    params(PluginName, Approval),
    request_body = Object,
    responses((status = 200, body = Vec<SettingStatus>)),
)]
pub async fn patch(
    caller: Caller,
    Path(name): Path<PluginName>,
    Query(approval): Query<Approval>,
    SecretBody(patch): SecretBody<serde_json::Map<String, Value>>,
) -> Result<Json<Vec<SettingStatus>>> {
    Ok(Json(settings::patch(&caller, &name, patch, approval).await?))
}

/// Sets the secret with which a queue's senders sign, or with which an outbox does.
#[utoipa::path(
    put,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/signing-secret",
    params(TriggerName),
    request_body = SigningSecret,
    responses((status = 204, description = "It is in force")),
)]
pub async fn set_signing_secret(
    caller: Caller,
    Path(name): Path<TriggerName>,
    SecretBody(body): SecretBody<SigningSecret>,
) -> Result<StatusCode> {
    signing::set(&caller, &name, Some(&body.secret)).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Takes a trigger's signing secret away.
#[utoipa::path(
    delete,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/signing-secret",
    params(TriggerName),
    responses((status = 204, description = "It has none now")),
)]
pub async fn remove_signing_secret(caller: Caller, Path(name): Path<TriggerName>) -> Result<StatusCode> {
    signing::set(&caller, &name, None).await?;
    Ok(StatusCode::NO_CONTENT)
}
