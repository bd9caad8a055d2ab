//! The removal of a plugin or a trigger.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Deletion {
    /// Deletes it even if it has tasks that have not ended.
    #[serde(default)]
    pub discard_tasks: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Removed {
    /// Tasks that had not ended, and now never will.
    pub cancelled: u64,
}
