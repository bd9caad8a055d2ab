//! Previews of cron expressions, runs by hand and backfills.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use crate::domain::schedule::cron::preview::{Preview, Question};
use crate::domain::{time, time::Timestamp};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Started {
    #[schema(value_type = String, format = DateTime)]
    pub scheduled_at: Timestamp,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Backfill {
    /// The start of the range, included.
    #[serde(deserialize_with = "time::typed")]
    #[schema(value_type = String, format = DateTime)]
    pub from: Timestamp,
    /// The end of the range, included. It cannot be in the future.
    #[serde(deserialize_with = "time::typed")]
    #[schema(value_type = String, format = DateTime)]
    pub to: Timestamp,
    /// Also runs the occurrences that have succeeded before.
    #[serde(default)]
    pub rerun: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Backfilled {
    pub accepted: usize,
    /// Occurrences that have succeeded before, or that have a task already.
    pub left_out: usize,
}
