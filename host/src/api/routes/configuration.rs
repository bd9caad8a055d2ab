//! The document behind `tickhost apply` and `tickhost export`.

use axum::Json;

use crate::{
    api::{
        Result, State,
        extract::{JsonBody, Query},
    },
    protocol::configuration::{ApplyOptions, Configuration, Report},
    service::{change::Caller, configuration},
};

/// Shows every team's grants, settings and overrides, without secrets.
#[utoipa::path(get, path = "/v1/configuration", responses((status = 200, body = Configuration)))]
pub async fn export(host: State) -> Result<Json<Configuration>> {
    Ok(Json(configuration::export(&host).await?))
}

/// Brings the teams and plugins that it names into line, all or none.
#[utoipa::path(
    put,
    path = "/v1/configuration",
    params(ApplyOptions),
    request_body = Configuration,
    responses((status = 200, body = Report)),
)]
pub async fn apply(
    caller: Caller,
    Query(options): Query<ApplyOptions>,
    JsonBody(wanted): JsonBody<Configuration>,
) -> Result<Json<Report>> {
    Ok(Json(configuration::apply(&caller, wanted, options.diff).await?))
}
