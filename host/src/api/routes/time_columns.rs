//! How single time columns are written.

use axum::{Json, http::StatusCode};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::{
    api::{
        Result, State,
        extract::{JsonBody, Path},
    },
    domain::data::time_format::TimeFormat,
    service::{change::Caller, triggers::time_columns},
    store::time_column::TimeColumn,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct ColumnName {
    table: String,
    column: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Format {
    /// A zone, or on SQLite `seconds`, `milliseconds` or `microseconds` since 1970.
    #[schema(value_type = String, example = "Asia/Seoul")]
    format: TimeFormat,
}

/// Lists the columns that have been given a format.
#[utoipa::path(get, path = "/v1/time-columns", operation_id = "list_time_columns", responses((status = 200, body = Vec<TimeColumn>)))]
pub async fn list(host: State) -> Result<Json<Vec<TimeColumn>>> {
    Ok(Json(time_columns::list(&host).await?))
}

/// Says how a column's times are written. It comes before `--column-zone`.
#[utoipa::path(
    put, path = "/v1/time-columns/{table}/{column}", operation_id = "set_time_column", params(ColumnName), request_body = Format,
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
    delete, path = "/v1/time-columns/{table}/{column}", operation_id = "remove_time_column", params(ColumnName),
    responses((status = 204, description = "It has none now")),
)]
pub async fn remove(caller: Caller, Path(name): Path<ColumnName>) -> Result<StatusCode> {
    time_columns::remove(&caller, &name.table, &name.column).await?;
    Ok(StatusCode::NO_CONTENT)
}
