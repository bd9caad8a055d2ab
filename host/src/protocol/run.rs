//! The records of runs, skips and cancellations.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::task::record::{Outcome, Record};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: i64,
    /// The version of the plugin that was active.
    pub version: i64,
    #[serde(flatten)]
    pub record: Record,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct RunPage {
    #[param(inline)]
    pub outcome: Option<Outcome>,
    /// The id of the last record on the page before.
    pub before: Option<i64>,
    #[param(default = 100, minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}
