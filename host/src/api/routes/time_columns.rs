//! How single time columns are written.

use axum::{Json, http::StatusCode};

use crate::{
    api::{
        Result, State,
        extract::{JsonBody, Path},
    },
    protocol::time_column::{ColumnName, Format, TimeColumn},
    service::{change::Caller, triggers::time_columns},
};

/// Lists the columns that have been given a format.
#[utoipa::path(
    get,
    path = "/v1/time-columns",
    operation_id = "list_time_columns",
    responses((status = 200, body = Vec<TimeColumn>)),
)]
pub async fn list(host: State) -> Result<Json<Vec<TimeColumn>>> {
    Ok(Json(time_columns::list(&host).await?))
}

/// Says how a column's times are written. It comes before `--column-zone`.
#[utoipa::path(
    put,
    path = "/v1/time-columns/{table}/{column}",
    operation_id = "set_time_column",
    params(ColumnName),
    request_body = Format,
    responses((status = 200, body = TimeColumn)),
)]
pub async fn set(
    caller: Caller,
    Path(name): Path<ColumnName>,
    JsonBody(Format { format }): JsonBody<Format>,
) -> Result<Json<TimeColumn>> {
    Ok(Json(time_columns::set(&caller, &name.table, name.column, format).await?))
}

/// Takes a column's format away.
#[utoipa::path(
    delete,
    path = "/v1/time-columns/{table}/{column}",
    operation_id = "remove_time_column",
    params(ColumnName),
    responses((status = 204, description = "It has none now")),
)]
pub async fn remove(caller: Caller, Path(name): Path<ColumnName>) -> Result<StatusCode> {
    time_columns::remove(&caller, &name.table, &name.column).await?;
    Ok(StatusCode::NO_CONTENT)
}
