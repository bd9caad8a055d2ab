//! The search for one key.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::task::finding::Finding;

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// A row's key, a timer's key or an event's order key. For schedules, the time of an occurrence.
    pub key: String,
    pub plugin: Option<String>,
    pub trigger: Option<String>,
    /// The `older` of the page before.
    pub before: Option<i64>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Findings {
    /// What stands now, and then what has happened, the newest first.
    pub findings: Vec<Finding>,
    /// There are older records, which have not been searched. A page may be empty and still have this.
    pub older: Option<i64>,
    /// What could not be searched, and why.
    pub warnings: Vec<String>,
}
