//! Plugins' settings and triggers' signing secrets.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SettingStatus {
    pub name: String,
    pub description: String,
    pub secret: bool,
    /// Whether the team has given it a value.
    pub set: bool,
    /// That value, unless it is a secret.
    pub value: Option<String>,
    pub default: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SigningSecret {
    /// `whsec_` and Base64, or as the queue's `provider` gives it. While one replaces another, give each on a line.
    pub secret: String,
}
