//! Who is calling, and what that lets them do.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::time::Timestamp;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::EnumString, ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Role {
    Admin,
    /// Uploads and operates one team's plugins.
    Developer,
    /// Looks at one team's plugins.
    Viewer,
    /// Sends events or timers to one trigger.
    Intake,
    /// Reads the metrics.
    Monitor,
}

/// A token, without its secret.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Token {
    pub name: String,
    pub role: Role,
    /// For every role but `admin` and `monitor`.
    pub team: Option<String>,
    /// For `intake`.
    pub plugin: Option<String>,
    /// For `intake`.
    pub trigger: Option<String>,
    #[serde(default, deserialize_with = "crate::domain::time::typed_if_any")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

/// What a request asks of its token.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The request shows nothing that belongs to a team.
    Nothing,
    View,
    Intake,
    Develop,
    Monitor,
    Admin,
}

/// What a request's path names.
#[derive(Debug, Default, Deserialize)]
pub struct Resource {
    pub team: Option<String>,
    pub plugin: Option<String>,
    pub trigger: Option<String>,
}

impl Token {
    pub fn allows(&self, need: Need, resource: &Resource) -> bool {
        let own_team = self.team.is_some() && self.team == resource.team;
        match (self.role, need) {
            (Role::Admin, _) | (Role::Developer | Role::Viewer, Need::Nothing) | (Role::Monitor, Need::Monitor) => true,
            (Role::Developer, Need::View | Need::Intake | Need::Develop) | (Role::Viewer, Need::View) => own_team,
            (Role::Intake, Need::Intake) => {
                own_team && self.plugin == resource.plugin && self.trigger == resource.trigger
            }
            _ => false,
        }
    }
}

/// A new token's secret.
pub fn secret() -> String {
    format!("tkh_{}", hex::encode(crate::domain::random::<24>()))
}
