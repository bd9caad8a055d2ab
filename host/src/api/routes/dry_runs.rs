//! Dry runs.

use axum::Json;

use crate::{
    api::{
        Result,
        extract::{JsonBody, Path},
    },
    protocol::{
        dry_run::{DryRun, DryRunReport},
        trigger::TriggerName,
    },
    service::{change::Caller, plugins::dry_run},
};

/// Runs a handler on the live tables, rolls back, and tells what it would have done. It takes real locks.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/dry-runs",
    operation_id = "dry_run",
    params(TriggerName),
    request_body = DryRun,
    responses((status = 200, body = DryRunReport)),
)]
pub async fn run(
    caller: Caller,
    Path(name): Path<TriggerName>,
    JsonBody(asked): JsonBody<DryRun>,
) -> Result<Json<DryRunReport>> {
    Ok(Json(dry_run::run(&caller, name, asked).await?))
}
