//! Dry runs, and what they would have done.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, value::RawValue};
use utoipa::ToSchema;

use crate::domain::{task::record::Record, time, time::Timestamp};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DryRun {
    /// Any stored version that is within the team's grants. Without it, the active one.
    pub version: Option<i64>,
    /// Acts as if it were this time. A time that has passed counts only for what is due.
    #[serde(default, deserialize_with = "time::typed_if_any")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Timestamp>,
    /// For a queue or timer, in place of those that are due.
    #[serde(default)]
    pub tasks: Vec<GivenTask>,
    /// Lets the handler's direct requests out. Messages are never sent.
    #[serde(default)]
    pub http: bool,
    /// Also shows the database's plan for each query, or for a job's statement.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub explain: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GivenTask {
    /// A timer's.
    pub key: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub payload: Option<Box<RawValue>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct DryRunReport {
    /// The record that the run would have left.
    pub run: Record,
    #[serde(flatten)]
    pub effects: Effects,
    /// The first 200 that it made on the application's tables.
    #[serde(default)]
    pub statements: Vec<Statement>,
    #[serde(default)]
    pub statements_left_out: usize,
    #[serde(default)]
    pub plans: Vec<Plan>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Statement {
    /// Its text, without its values.
    pub sql: String,
    pub milliseconds: f64,
    /// How many rows it changed or returned. Null if it failed.
    pub rows: Option<u64>,
}

/// How the database goes about a query, or a job's statement.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub name: String,
    pub lines: Vec<String>,
}

impl std::fmt::Display for Statement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let rows = self.rows.map_or("failed".into(), |rows| format!("rows={rows}"));
        write!(f, "sql {:.1}ms {rows} {}", self.milliseconds, self.sql.split_whitespace().format(" "))
    }
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Effects {
    /// The first thousand that were written.
    pub rows: Vec<RowChange>,
    pub rows_left_out: usize,
    /// Those that were called. What they change is not among the rows.
    pub functions: Vec<String>,
    pub tasks: Vec<FollowUp>,
    pub messages: Vec<Outgoing>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RowChange {
    pub table: String,
    /// Null for a new row, and for one that was updated in a table that has no key.
    #[schema(value_type = Option<Object>)]
    pub before: Option<Map<String, Value>>,
    /// Null for a row that was deleted.
    #[schema(value_type = Option<Object>)]
    pub after: Option<Map<String, Value>>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FollowUp {
    pub trigger: String,
    pub key: Option<String>,
    /// Null for a timer that is cancelled.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Timestamp>,
    pub payload: Option<String>,
}

/// A setting shows as its name in braces.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Outgoing {
    pub outbox: String,
    pub method: String,
    pub url: String,
    pub body: String,
}
