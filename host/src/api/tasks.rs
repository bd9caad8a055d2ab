//! A trigger's tasks and run records.

use axum::{Json, http::StatusCode};
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    Result, State,
    extract::{Path, Query},
};
use crate::{
    domain::{id::TaskId, record::Outcome, task},
    service::{
        change::Caller,
        paging,
        tasks::{self, TaskStatus},
        triggers::TriggerName,
    },
    store::run::Run,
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
    responses((status = 200, body = Vec<Run>)),
)]
pub async fn runs(host: State, Path(name): Path<TriggerName>, Query(page): Query<RunPage>) -> Result<Json<Vec<Run>>> {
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
) -> Result<Json<Vec<TaskStatus>>> {
    Ok(Json(
        tasks::list(
            &host,
            &name,
            (page.state, page.key.as_deref()),
            TaskId(page.after.unwrap_or(0)),
            paging::size(page.limit)?,
        )
        .await?,
    ))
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
    tasks::retry(&caller, &name, Some(TaskId(id))).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(serde::Serialize, utoipa::ToSchema)]
pub struct Retried {
    retried: u64,
}

/// Gives every dead task of the trigger all of its attempts again.
#[utoipa::path(
    post, path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/retries", operation_id = "retry_dead_tasks", params(TriggerName),
    responses((status = 200, body = Retried)),
)]
pub async fn retry_all(caller: Caller, Path(name): Path<TriggerName>) -> Result<Json<Retried>> {
    Ok(Json(Retried { retried: tasks::retry(&caller, &name, None).await? }))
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
