//! Events and timers.

use axum::{
    Extension, Json,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{
    api::{
        Result, State, extract,
        extract::{JsonBody, Path, Query},
    },
    domain::access::provider::Provider,
    protocol::{
        intake::{EnqueueOptions, Receipt, Timer, TimerKey},
        trigger::TriggerName,
    },
    service::{
        intake,
        intake::{Answer, Submission, group_commit::GroupCommit, request_memory::RequestMemory},
    },
};

#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/events",
    summary = "Adds events to a queue: one JSON object, an array, or JSON Lines, plain or packed with gzip, \
               or a form. All are stored, or none.",
    description = "The signature of the queue's `provider` may take the place of the token.",
    params(
        TriggerName,
        EnqueueOptions,
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat of the request stores nothing"),
    ),
    request_body(content(
        (Object = "application/json"),
        (String = "application/jsonl"),
        (Object = "application/x-www-form-urlencoded"),
    )),
    responses(
        (status = 202, description = "They are durable", body = Receipt),
        (status = 200, description = "For Slack: they are durable, or this answers its challenge"),
    ),
)]
pub async fn enqueue(
    Extension(queues): Extension<GroupCommit>,
    host: State,
    Path(name): Path<TriggerName>,
    Query(options): Query<EnqueueOptions>,
    memory: RequestMemory,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let signer = head.extensions.get::<Provider>().copied();
    let body = extract::read(&host, &memory, body, host.config.limits.request_size).await?;
    let submission = Submission { body, headers: head.headers, signer, at: options.at };
    Ok(match intake::enqueue(&queues, &host, &name, submission, memory).await? {
        Answer::Challenge(challenge) => Json(json!({"challenge": challenge})).into_response(),
        // Slack takes only 200 for a command, and would show a body to whoever has typed that.
        Answer::Receipt(_) if signer == Some(Provider::Slack) => StatusCode::OK.into_response(),
        Answer::Receipt(receipt) => (StatusCode::ACCEPTED, Json(receipt)).into_response(),
    })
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
