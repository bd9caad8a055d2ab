//! For load balancers and monitoring.

use std::time::Duration;

use axum::{
    Json,
    http::{StatusCode, header},
    response::IntoResponse,
};

use crate::{
    api::{Problem, Result, State, extract::Query},
    host::health,
    protocol::host::{HostStatus, Scrape},
    service::{Error, hosts},
};

/// The scheduler counts as stuck once it has missed about five polls of the triggers.
const STUCK_AFTER: Duration = Duration::from_secs(30);

/// Tells that the process is up.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String)))]
pub async fn live() -> &'static str {
    "ok\n"
}

/// Tells that the database answers, and that the scheduler is going round.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, body = String)))]
pub async fn ready(host: State) -> Result<&'static str> {
    host.db.read_clock().await.map_err(|error| Error::from(error).for_stranger())?;
    if host.signals.last_pulse().is_none_or(|pulse| pulse.elapsed() > STUCK_AFTER) {
        return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the scheduler is stuck: the host's log says why"));
    }
    Ok("ready\n")
}

/// Metrics for Prometheus.
#[utoipa::path(
    get,
    path = "/metrics",
    params(Scrape),
    responses((status = 200, body = String, content_type = "application/openmetrics-text")),
)]
pub async fn metrics(host: State, Query(scrape): Query<Scrape>) -> Result<impl IntoResponse> {
    let stored = if scrape.gauges == Some(false) { Vec::new() } else { health::of_team(&host, None).await? };
    let content_type = [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")];
    Ok((content_type, host.metrics.render(&stored)))
}

/// Lists the hosts, with the leases that they hold.
#[utoipa::path(get, path = "/v1/hosts", operation_id = "list_hosts", responses((status = 200, body = Vec<HostStatus>)))]
pub async fn hosts(host: State) -> Result<Json<Vec<HostStatus>>> {
    Ok(Json(hosts::list(&host).await?))
}
