//! Plugins and their versions.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{lenient, trigger::TriggerStatus};
use crate::domain::{access::grant::Grants, time::Timestamp};

/// How users name a plugin.
#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct PluginName {
    pub team: String,
    pub plugin: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PluginStatus {
    pub name: String,
    pub active: Option<VersionStatus>,
    pub disabled: bool,
    /// Why the active version, or the part of it that needs some table, cannot run at present.
    pub problem: Option<String>,
    /// What the active version's deletes set off through foreign keys.
    pub cascades: Vec<String>,
    pub waiting: Option<Waiting>,
    pub triggers: Vec<TriggerStatus>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    pub disabled: bool,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct VersionNumber {
    pub version: i64,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct VersionPage {
    /// The last version on the page before.
    pub before: Option<i64>,
    #[param(default = 100, minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct VersionStatus {
    pub version: i64,
    /// The component's SHA-256.
    pub digest: String,
    #[schema(value_type = String, format = DateTime)]
    pub uploaded_at: Timestamp,
    /// What it asks for beyond the team's grants.
    #[serde(deserialize_with = "lenient::known_fields")]
    pub needs: Grants,
}

/// A version that has been asked for, and is not active yet.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Waiting {
    #[serde(flatten)]
    pub version: VersionStatus,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Staged {
    pub plugin: String,
    #[serde(flatten)]
    pub version: VersionStatus,
}
