//! Adds, shows and removes jobs.

use axum::{Json, http::StatusCode};

use crate::{
    api::{
        Result, State,
        extract::{JsonBody, Path, Query},
    },
    protocol::{
        job::{JobName, JobSetup, JobStatus, Replacement},
        page::ByName,
        removal::{Deletion, Removed},
    },
    service::{change::Caller, jobs},
};

/// Lists a team's jobs.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/jobs",
    operation_id = "list_jobs",
    params(("team" = String, Path), ByName),
    responses((status = 200, body = Vec<JobStatus>)),
)]
pub async fn list(host: State, Path(team): Path<String>, Query(page): Query<ByName>) -> Result<Json<Vec<JobStatus>>> {
    Ok(Json(jobs::list(&host, &team, &page).await?))
}

/// Shows a job's statement, settings and backlog.
#[utoipa::path(
    get,
    path = "/v1/teams/{team}/jobs/{job}",
    operation_id = "show_job",
    params(JobName),
    responses((status = 200, body = JobStatus)),
)]
pub async fn show(host: State, Path(name): Path<JobName>) -> Result<Json<JobStatus>> {
    Ok(Json(jobs::show(&host, &name).await?))
}

/// Adds a job, which is then a trigger of the plugin `tickhost`. The host must have been started with `--sql-jobs`.
#[utoipa::path(
    put,
    path = "/v1/teams/{team}/jobs/{job}",
    operation_id = "put_job",
    params(JobName, Replacement),
    request_body = JobSetup,
    responses((status = 201, body = JobStatus), (status = 200, description = "It has been replaced", body = JobStatus)),
)]
pub async fn put(
    caller: Caller,
    Path(name): Path<JobName>,
    Query(Replacement { replace }): Query<Replacement>,
    JsonBody(setup): JsonBody<JobSetup>,
) -> Result<(StatusCode, Json<JobStatus>)> {
    let is_new = jobs::put(&caller, &name, setup, replace).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(jobs::show(&caller.host, &name).await?)))
}

/// Removes a job, with its records.
#[utoipa::path(
    delete,
    path = "/v1/teams/{team}/jobs/{job}",
    operation_id = "remove_job",
    params(JobName, Deletion),
    responses((status = 200, body = Removed)),
)]
pub async fn remove(
    caller: Caller,
    Path(name): Path<JobName>,
    Query(deletion): Query<Deletion>,
) -> Result<Json<Removed>> {
    Ok(Json(jobs::remove(&caller, name, deletion.discard_tasks).await?))
}
