//! A trigger's tasks and run records.

use axum::{Json, http::StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    Problem, Result, State,
    extract::{Path, Query},
};
use crate::{
    domain::{id::TaskId, require, task},
    service::{
        tasks::{self, TaskStatus},
        triggers::TriggerName,
    },
    store::run::Run,
};

const MAX_PAGE: u32 = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RunPage {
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

fn page_size(limit: Option<u32>) -> Result<u32> {
    let limit = limit.unwrap_or(100);
    require!((1..=MAX_PAGE).contains(&limit), "`limit` must be from 1 to {MAX_PAGE}");
    Ok(limit)
}

/// Lists the records of runs, skips and cancellations, the newest first.
#[utoipa::path(
    get, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/runs", operation_id = "list_runs", params(TriggerName, RunPage),
    responses((status = 200, body = Vec<Run>), (status = "4XX", body = Problem)),
)]
pub async fn runs(host: State, Path(name): Path<TriggerName>, Query(page): Query<RunPage>) -> Result<Json<Vec<Run>>> {
    Ok(Json(tasks::runs(&host, &name, page.before.unwrap_or(i64::MAX), page_size(page.limit)?).await?))
}

/// Lists stored tasks, the oldest first.
#[utoipa::path(
    get, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/tasks", operation_id = "list_tasks", params(TriggerName, TaskPage),
    responses((status = 200, body = Vec<TaskStatus>), (status = "4XX", body = Problem)),
)]
pub async fn list(
    host: State,
    Path(name): Path<TriggerName>,
    Query(page): Query<TaskPage>,
) -> Result<Json<Vec<TaskStatus>>> {
    Ok(Json(tasks::list(&host, &name, page.state, TaskId(page.after.unwrap_or(0)), page_size(page.limit)?).await?))
}

/// Gives a dead task all of its attempts again.
#[utoipa::path(
    post, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/tasks/{id}/retry", operation_id = "retry_task", params(TriggerName, TaskNumber),
    responses((status = 204, description = "It is due"), (status = "4XX", body = Problem)),
)]
pub async fn retry(
    host: State,
    Path(name): Path<TriggerName>,
    Path(TaskNumber { id }): Path<TaskNumber>,
) -> Result<StatusCode> {
    tasks::retry(&host, &name, TaskId(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Retried {
    retried: u64,
}

/// Gives every dead task of the trigger all of its attempts again.
#[utoipa::path(
    post, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/retries", operation_id = "retry_dead_tasks", params(TriggerName),
    responses((status = 200, body = Retried), (status = "4XX", body = Problem)),
)]
pub async fn retry_all(host: State, Path(name): Path<TriggerName>) -> Result<Json<Retried>> {
    Ok(Json(Retried { retried: tasks::retry_all(&host, &name).await? }))
}

/// Discards a dead task.
#[utoipa::path(
    delete, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/tasks/{id}", operation_id = "discard_task", params(TriggerName, TaskNumber),
    responses((status = 204, description = "It is cancelled"), (status = "4XX", body = Problem)),
)]
pub async fn discard(
    host: State,
    Path(name): Path<TriggerName>,
    Path(TaskNumber { id }): Path<TaskNumber>,
) -> Result<StatusCode> {
    tasks::discard(&host, &name, TaskId(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
