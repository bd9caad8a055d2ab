//! The audit log.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::domain::time::Timestamp;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// A token's name, or `(host)`.
    pub actor: String,
    /// Such as `plugin.activate`.
    pub action: String,
    /// Such as `default/hold-expiry`.
    pub subject: String,
    pub detail: Value,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditPage {
    pub actor: Option<String>,
    pub action: Option<String>,
    /// The id of the last entry on the page before.
    pub before: Option<i64>,
    #[param(default = 100, minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}
