//! A trigger's tasks and run records.

use axum::{Json, http::StatusCode};

use crate::{
    api::{
        Result, State,
        extract::{Path, Query},
        memory,
    },
    domain::id::TaskId,
    protocol::{
        run::{Run, RunPage},
        search::{Findings, Search},
        task::{Dead, Discarded, Retried, TaskNumber, TaskPage, TaskStatus},
        trigger::TriggerName,
    },
    service::{change::Caller, intake::request_memory::RequestMemory, paging, tasks, tasks::search},
    store::task::TaskFilter,
};

/// Lists the records of runs, skips and cancellations, the newest first.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/runs",
    operation_id = "list_runs",
    params(TriggerName, RunPage),
    responses((status = 200, body = Vec<Run>)),
)]
pub async fn runs(
    host: State,
    Path(name): Path<TriggerName>,
    Query(page): Query<RunPage>,
    request_memory: RequestMemory,
) -> Result<Json<Vec<Run>>> {
    request_memory.take(memory::PAGE).await?;
    let before = page.before.unwrap_or(i64::MAX);
    let limit = paging::size(page.limit)?;
    Ok(Json(tasks::runs(&host, &name, page.outcome, before, limit).await?))
}

/// Lists stored tasks, the oldest first.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/tasks",
    operation_id = "list_tasks",
    params(TriggerName, TaskPage),
    responses((status = 200, body = Vec<TaskStatus>)),
)]
pub async fn list(
    host: State,
    Path(name): Path<TriggerName>,
    Query(page): Query<TaskPage>,
    request_memory: RequestMemory,
) -> Result<Json<Vec<TaskStatus>>> {
    request_memory.take(memory::PAGE).await?;
    let filter = TaskFilter {
        state: page.state,
        key: page.key.as_deref(),
        error: page.error.as_deref(),
        ..TaskFilter::default()
    };
    let after = TaskId(page.after.unwrap_or(0));
    let limit = paging::size(page.limit)?;
    Ok(Json(tasks::list(&host, &name, filter, after, limit).await?))
}

/// Finds what stands and what has happened for one key, across a team's triggers.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/search",
    operation_id = "find_key",
    params(("team" = String, Path), Search),
    responses((status = 200, body = Findings)),
)]
pub async fn find(host: State, Path(team): Path<String>, Query(search): Query<Search>) -> Result<Json<Findings>> {
    Ok(Json(search::run(&host, &team, &search).await?))
}

/// Gives a task that is dead, or waiting for a retry, all of its attempts again, from now.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/tasks/{id}/retry",
    operation_id = "retry_task",
    params(TriggerName, TaskNumber),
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

/// Gives the trigger's dead tasks all of their attempts again, 5,000 to a commit.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/retries",
    operation_id = "retry_dead_tasks",
    params(TriggerName, Dead),
    responses((status = 200, body = Retried)),
)]
pub async fn retry_dead(
    caller: Caller,
    Path(name): Path<TriggerName>,
    Query(dead): Query<Dead>,
) -> Result<Json<Retried>> {
    let retried = tasks::retry_dead(&caller, &name, &dead).await?;
    Ok(Json(Retried { retried }))
}

/// Discards the trigger's dead tasks, 5,000 to a commit.
#[utoipa::path(
    post,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/discards",
    operation_id = "discard_dead_tasks",
    params(TriggerName, Dead),
    responses((status = 200, body = Discarded)),
)]
pub async fn discard_dead(
    caller: Caller,
    Path(name): Path<TriggerName>,
    Query(dead): Query<Dead>,
) -> Result<Json<Discarded>> {
    let discarded = tasks::discard_dead(&caller, &name, &dead).await?;
    Ok(Json(Discarded { discarded }))
}

/// Discards a task that is dead, or waiting for a retry.
#[utoipa::path(
    delete,
    path = "/v1/teams/{team}/plugins/{plugin}/triggers/{trigger}/tasks/{id}",
    operation_id = "discard_task",
    params(TriggerName, TaskNumber),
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
