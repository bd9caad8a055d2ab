//! A trigger's tasks and run records.

use axum::{Json, http::StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    api::{
        Result, State,
        extract::{Path, Query},
        memory,
    },
    domain::{id::TaskId, task, task::record::Outcome},
    service::{
        change::Caller,
        intake::request_memory::RequestMemory,
        paging, tasks,
        tasks::{
            Dead, TaskStatus, search,
            search::{Findings, Search},
        },
        triggers::TriggerName,
    },
    store::{run::StoredRecord, task::TaskFilter},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RunPage {
    #[param(inline)]
    outcome: Option<Outcome>,
    /// The id of the last record on the page before.
    before: Option<i64>,
    #[param(default = 100, minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct TaskPage {
    #[param(inline)]
    state: Option<task::State>,
    key: Option<String>,
    /// A part of the error's text. Case counts.
    error: Option<String>,
    /// The id of the last task on the page before.
    after: Option<i64>,
    #[param(default = 100, minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct TaskNumber {
    id: i64,
}

/// Lists the records of runs, skips and cancellations, the newest first.
#[utoipa::path(
    get, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/runs", operation_id = "list_runs", params(TriggerName, RunPage),
    responses((status = 200, body = Vec<StoredRecord>)),
)]
pub async fn runs(
    host: State,
    Path(name): Path<TriggerName>,
    Query(page): Query<RunPage>,
    allowance: RequestMemory,
) -> Result<Json<Vec<StoredRecord>>> {
    allowance.take(memory::PAGE).await?;
    Ok(Json(tasks::runs(&host, &name, page.outcome, page.before.unwrap_or(i64::MAX), paging::size(page.limit)?).await?))
}

/// Lists stored tasks, the oldest first.
#[utoipa::path(
    get, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/tasks", operation_id = "list_tasks", params(TriggerName, TaskPage),
    responses((status = 200, body = Vec<TaskStatus>)),
)]
pub async fn list(
    host: State,
    Path(name): Path<TriggerName>,
    Query(page): Query<TaskPage>,
    allowance: RequestMemory,
) -> Result<Json<Vec<TaskStatus>>> {
    allowance.take(memory::PAGE).await?;
    let filter = TaskFilter {
        state: page.state,
        key: page.key.as_deref(),
        error: page.error.as_deref(),
        ..TaskFilter::default()
    };
    Ok(Json(tasks::list(&host, &name, filter, TaskId(page.after.unwrap_or(0)), paging::size(page.limit)?).await?))
}

/// Finds what stands and what has happened for one key, across a team's triggers.
#[utoipa::path(
    get, path = "/v1/teams/{team}/search", operation_id = "find_key", params(("team" = String, Path), Search),
    responses((status = 200, body = Findings)),
)]
pub async fn find(host: State, Path(team): Path<String>, Query(search): Query<Search>) -> Result<Json<Findings>> {
    Ok(Json(search::run(&host, &team, &search).await?))
}

/// Gives a task that is dead, or waiting for a retry, all of its attempts again, from now.
#[utoipa::path(
    post, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/tasks/{id}/retry", operation_id = "retry_task", params(TriggerName, TaskNumber),
    responses((status = 204, description = "It is due")),
)]
pub async fn retry(
    caller: Caller,
    Path(name): Path<TriggerName>,
    Path(TaskNumber { id }): Path<TaskNumber>,
) -> Result<StatusCode> {
    tasks::retry(&caller, &name, TaskId(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Retried {
    retried: u64,
}

/// Gives the trigger's dead tasks all of their attempts again, 5,000 to a commit.
#[utoipa::path(
    post, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/retries", operation_id = "retry_dead_tasks", params(TriggerName, Dead),
    responses((status = 200, body = Retried)),
)]
pub async fn retry_dead(
    caller: Caller,
    Path(name): Path<TriggerName>,
    Query(dead): Query<Dead>,
) -> Result<Json<Retried>> {
    Ok(Json(Retried { retried: tasks::retry_dead(&caller, &name, &dead).await? }))
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Discarded {
    discarded: u64,
}

/// Discards the trigger's dead tasks, 5,000 to a commit.
#[utoipa::path(
    post, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/discards", operation_id = "discard_dead_tasks", params(TriggerName, Dead),
    responses((status = 200, body = Discarded)),
)]
pub async fn discard_dead(
    caller: Caller,
    Path(name): Path<TriggerName>,
    Query(dead): Query<Dead>,
) -> Result<Json<Discarded>> {
    Ok(Json(Discarded { discarded: tasks::discard_dead(&caller, &name, &dead).await? }))
}

/// Discards a task that is dead, or waiting for a retry.
#[utoipa::path(
    delete, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/tasks/{id}", operation_id = "discard_task", params(TriggerName, TaskNumber),
    responses((status = 204, description = "It is cancelled")),
)]
pub async fn discard(
    caller: Caller,
    Path(name): Path<TriggerName>,
    Path(TaskNumber { id }): Path<TaskNumber>,
) -> Result<StatusCode> {
    tasks::discard(&caller, &name, TaskId(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
