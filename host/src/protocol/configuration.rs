//! Teams, grants, settings and overrides as one document.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::job::JobSetup;
use crate::domain::{
    access::grant::Grants,
    trigger::{chosen_source::ChosenSource, settings::Settings},
};

/// Teams and plugins that it does not name are left as they are.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Configuration {
    pub teams: BTreeMap<String, TeamSetup>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TeamSetup {
    /// Without it, they are left as they are.
    pub grants: Option<Grants>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub plugins: BTreeMap<String, PluginSetup>,
    /// A job that it does not name is kept.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<String, JobSetup>,
}

/// Settings and overrides that it does not name are removed. Secrets and added triggers never are.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PluginSetup {
    #[serde(skip_serializing_if = "Map::is_empty")]
    #[schema(value_type = Object)]
    pub settings: Map<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub added: BTreeMap<String, Added>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub triggers: BTreeMap<String, Settings>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Added {
    pub handler: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<ChosenSource>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub changes: Vec<Difference>,
    /// What was left undone, and what will stop.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub path: String,
    pub before: Value,
    pub after: Value,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct ApplyOptions {
    /// Checks the document and shows what would change, and changes nothing.
    #[serde(default)]
    pub diff: bool,
}
