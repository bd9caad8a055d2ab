//! Previews cron expressions, and runs schedules by hand.

use axum::{Json, http::StatusCode};

use crate::{
    api::{
        Result, State,
        extract::{JsonBody, Path, Query},
    },
    protocol::{
        schedule::{Backfill, Backfilled, Preview, Question, Started},
        trigger::TriggerName,
    },
    service::{change::Caller, triggers::schedule},
};

/// Shows what a cron expression means, and when it fires.
#[utoipa::path(
    get,
    path = "/v1/cron/next",
    operation_id = "preview_cron",
    params(Question),
    responses((status = 200, body = Preview)),
)]
pub async fn preview(host: State, Query(question): Query<Question>) -> Result<Json<Preview>> {
    Ok(Json(question.answer(host.db.clock().now())?))
}

/// Runs a schedule's handler now. The schedule's own occurrences are not moved.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/runs",
    params(TriggerName),
    responses((status = 202, body = Started)),
)]
pub async fn run_now(caller: Caller, Path(name): Path<TriggerName>) -> Result<(StatusCode, Json<Started>)> {
    let scheduled_at = schedule::run_now(&caller, &name).await?;
    Ok((StatusCode::ACCEPTED, Json(Started { scheduled_at })))
}

/// Runs a schedule's occurrences in a past range, in order.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/backfills",
    params(TriggerName),
    request_body = Backfill,
    responses((status = 202, body = Backfilled)),
)]
pub async fn backfill(
    caller: Caller,
    Path(name): Path<TriggerName>,
    JsonBody(range): JsonBody<Backfill>,
) -> Result<(StatusCode, Json<Backfilled>)> {
    Ok((StatusCode::ACCEPTED, Json(schedule::backfill(&caller, &name, range).await?)))
}

#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/reset",
    summary = "Starts a schedule from now, after it has run into the future while the clock was wrong. \
               What it ran then runs again at its time.",
    operation_id = "reset_schedule",
    params(TriggerName),
    responses((status = 204, description = "It goes on from now")),
)]
pub async fn reset(caller: Caller, Path(name): Path<TriggerName>) -> Result<StatusCode> {
    schedule::reset(&caller, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}
