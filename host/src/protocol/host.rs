//! The hosts that use the database, and their metrics.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::time::Timestamp;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HostStatus {
    #[serde(flatten)]
    pub presence: Presence,
    /// It has missed a check-in, or has let a lease run out.
    pub silent: bool,
    pub leases: Vec<LeaseStatus>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Presence {
    /// Its machine's name, its process id, and a suffix that is new at each start.
    pub name: String,
    /// Tickhost's.
    pub version: String,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub seen_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct LeaseStatus {
    pub token: i64,
    /// As `team/plugin/trigger`.
    pub trigger: String,
    pub tasks: usize,
    #[schema(value_type = String, format = DateTime)]
    pub taken_at: Timestamp,
    /// Null on a database that serves one host, where a lease lasts as long as its host.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Scrape {
    /// False leaves out the gauges, which are read from the database and are the same on every host.
    #[param(default = true)]
    pub gauges: Option<bool>,
}
