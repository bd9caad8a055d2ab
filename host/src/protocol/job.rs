//! Jobs that are one SQL statement.

use std::ops::Not;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::trigger::TriggerStatus;
use crate::domain::{time::Period, trigger::settings::Settings};

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct JobName {
    pub team: String,
    pub job: String,
}

/// A job has exactly one of `cron`, `every`, `delay`, `deadline`, `timer` and `queue`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct JobSetup {
    /// One statement. Its parameters are `:scheduled_at`, `:date`, `:key` and `:payload`.
    pub sql: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron: Option<String>,
    /// A fixed rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub every: Option<Period>,
    /// A fixed delay after each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay: Option<Period>,
    /// `table.column`: the job runs for each row at the time in that column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<String>,
    /// For a deadline: a condition in SQL that its rows must meet.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub condition: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub timer: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub queue: bool,
    /// Repeats the statement, with a commit each time, until it finds no row.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub until_done: bool,
    /// For a statement that cannot run in a transaction. It may then repeat.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub no_transaction: bool,
    /// How long the statement may take, in place of the limit on a run's transaction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_limit: Option<Period>,
    /// The trigger's other settings, such as `zone` and `attempts`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Settings,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct JobStatus {
    pub job: JobSetup,
    /// The job as a trigger of the plugin `tickhost`.
    #[serde(flatten)]
    pub trigger: TriggerStatus,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    /// Changes the job if it exists. Its tasks, its records and the `settings` that are left out are kept.
    #[serde(default)]
    pub replace: bool,
}

fn is_default(settings: &Settings) -> bool {
    *settings == Settings::default()
}
