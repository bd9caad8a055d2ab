//! Stored tasks.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::{task::State, time::Timestamp};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct TaskStatus {
    pub id: Option<i64>,
    pub key: Option<String>,
    pub state: State,
    #[schema(value_type = String, format = DateTime)]
    pub scheduled_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub due_at: Option<Timestamp>,
    /// Attempts used up.
    pub attempts: u32,
    /// Why it last failed.
    pub error: Option<String>,
    /// Its JSON, as it was sent.
    pub payload: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct TaskPage {
    #[param(inline)]
    pub state: Option<State>,
    pub key: Option<String>,
    /// A part of the error's text. Case counts.
    pub error: Option<String>,
    /// The id of the last task on the page before.
    pub after: Option<i64>,
    #[param(default = 100, minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct TaskNumber {
    pub id: i64,
}

/// Some of a trigger's dead tasks. What is left out chooses all.
#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Dead {
    pub key: Option<String>,
    /// A part of the error's text. Case counts.
    pub error: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Retried {
    pub retried: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Discarded {
    pub discarded: u64,
}
