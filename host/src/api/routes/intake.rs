//! Events and timers.

use axum::{
    Extension, Json,
    body::Body,
    http::{HeaderMap, StatusCode},
};

use crate::{
    api::{
        Result, State, extract,
        extract::{JsonBody, Path, Query},
    },
    domain::access::signature,
    protocol::{
        intake::{EnqueueOptions, Receipt, Timer, TimerKey},
        trigger::TriggerName,
    },
    service::{
        intake,
        intake::{Submission, group_commit::GroupCommit, request_memory::RequestMemory},
    },
    telemetry::traces,
};

#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/events",
    summary = "Adds events to a queue: one JSON object, an array, or JSON Lines, plain or packed with gzip. \
               All are stored, or none.",
    description = "A Standard Webhooks signature may take the place of the token.",
    params(
        TriggerName,
        EnqueueOptions,
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat of the request stores nothing"),
    ),
    request_body(content((Object = "application/json"), (String = "application/jsonl"))),
    responses((status = 202, description = "They are durable", body = Receipt)),
)]
pub async fn enqueue(
    Extension(queues): Extension<GroupCommit>,
    host: State,
    Path(name): Path<TriggerName>,
    Query(options): Query<EnqueueOptions>,
    headers: HeaderMap,
    memory: RequestMemory,
    body: Body,
) -> Result<(StatusCode, Json<Receipt>)> {
    // The signed id comes first, so that a captured request cannot be replayed under another key.
    let key = headers.get(signature::ID).or(headers.get("idempotency-key"));
    let key = key.map(|key| key.as_bytes().escape_ascii().to_string());
    let trace = headers.get(traces::HEADER).and_then(|trace| trace.to_str().ok());
    let body = extract::read(&host, &memory, body, host.config.limits.request_size).await?;
    let submission = Submission { body, memory, key, at: options.at, trace };
    let receipt = intake::enqueue(&queues, &host, &name, submission).await?;
    Ok((StatusCode::ACCEPTED, Json(receipt)))
}

/// Sets a timer, or moves it. A run of its old time that has not committed never will.
#[utoipa::path(
    put,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/timers/{key}",
    params(TriggerName, TimerKey),
    request_body = Timer,
    responses((status = 204, description = "It is durable")),
)]
pub async fn set_timer(
    host: State,
    Path(name): Path<TriggerName>,
    Path(TimerKey { key }): Path<TimerKey>,
    JsonBody(timer): JsonBody<Timer>,
) -> Result<StatusCode> {
    intake::set_timer(&host, &name, key, timer.at, timer.payload.as_deref()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Cancels a timer. A run of it that has not committed never will.
#[utoipa::path(
    delete,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/timers/{key}",
    params(TriggerName, TimerKey),
    responses((status = 204, description = "It is cancelled")),
)]
pub async fn cancel_timer(
    host: State,
    Path(name): Path<TriggerName>,
    Path(TimerKey { key }): Path<TimerKey>,
) -> Result<StatusCode> {
    intake::cancel_timer(&host, &name, &key).await?;
    Ok(StatusCode::NO_CONTENT)
}
