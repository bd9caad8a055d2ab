//! Triggers.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::lenient;
use crate::domain::trigger::{
    chosen_source::ChosenSource,
    health::Health,
    settings::{Policy, Settings},
};

/// How users name a trigger.
#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct TriggerName {
    pub team: String,
    pub plugin: String,
    pub trigger: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct TriggerStatus {
    pub name: String,
    pub kind: String,
    /// The declared trigger whose handler it calls: itself, unless an admin added it.
    pub handler: String,
    /// The active version no longer declares it. Its tasks are kept.
    pub retired: bool,
    /// What it runs by.
    pub policy: Policy,
    #[serde(deserialize_with = "lenient::known_fields")]
    pub declared: Settings,
    #[serde(deserialize_with = "lenient::known_fields")]
    pub overrides: Settings,
    /// Queues and outboxes: it has a signing secret.
    pub signed: bool,
    #[serde(flatten)]
    pub health: Health,
    /// Crons: the expression in words.
    pub words: Option<String>,
    pub warnings: Vec<String>,
    /// Deadlines: the statement that creates the index which the trigger needs and lacks.
    pub missing_index: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Addition {
    pub name: String,
    /// The declared trigger whose handler and settings it takes.
    pub handler: String,
    /// For a handler that is declared as `open`, and for no other.
    pub source: Option<ChosenSource>,
    #[serde(default)]
    pub overrides: Settings,
}
