//! The formats of time columns.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::data::time_format::TimeFormat;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TimeColumn {
    /// With its schema, where the database has those.
    pub table: String,
    pub column: String,
    #[schema(value_type = String)]
    pub format: TimeFormat,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct ColumnName {
    pub table: String,
    pub column: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Format {
    /// A zone, or on SQLite `seconds`, `milliseconds` or `microseconds` since 1970.
    #[schema(value_type = String, example = "Asia/Seoul")]
    pub format: TimeFormat,
}
