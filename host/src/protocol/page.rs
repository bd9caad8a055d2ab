//! Pages of lists.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

/// A page of a list that is sorted by name.
#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ByName {
    /// The last name on the page before.
    pub after: Option<String>,
    #[param(default = 1000, minimum = 1, maximum = 1000)]
    pub limit: Option<u32>,
}
