//! For load balancers and monitoring.

use axum::{
    http::{StatusCode, header},
    response::IntoResponse,
};

use super::{Problem, Result, State};

/// Tells that the process is up.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String)))]
pub async fn live() -> &'static str {
    "ok\n"
}

/// Tells that the database answers.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, body = String)))]
pub async fn ready(host: State) -> Result<&'static str> {
    // Anyone may ask, so the error's own text stays out of the answer.
    host.db
        .read_clock()
        .await
        .map_err(|_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the database does not answer"))?;
    Ok("ready\n")
}

/// This host's metrics, for Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(host: State) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], host.metrics.render())
}
