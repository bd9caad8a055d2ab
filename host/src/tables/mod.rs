//! The application's tables.
//!
//! A [`Schema`] holds only what a plugin has declared, and a statement can name a column only by
//! asking the schema for it with the access that it needs. That is the grant check. Only an admin's own SQL, in
//! [`job_sql`], and a scenario's, in [`raw`], go without it.

mod call;
mod deadline;
mod expression;
mod job_sql;
mod key;
mod listed_keys;
mod query;
pub mod raw;
mod read;
mod row_diff;
mod schema;
mod write;

use itertools::Itertools;

pub use self::{
    call::call,
    deadline::{DeadlineRows, DueCheck},
    expression::Written,
    job_sql::{JobSql, JobValues, check_condition},
    query::{check_queries, explain},
    read::select,
    row_diff::{Given, RowChange, RowDiff},
    schema::{
        Schema,
        bind::{Reading, find_time_column, full_name, row_key},
    },
    write::{
        change::{change_if, change_where},
        insert::insert,
        merge::Merged,
        upsert::upsert_if_newer,
    },
};
use crate::{db, domain::Invalid};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The manifest does not declare what the call uses.
    #[error("{0}")]
    Denied(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// An admin has yet to say how a column or table is to be read.
    #[error("{0}")]
    NeedsAdmin(String),
    /// The host's role lacks these privileges.
    #[error("the host's database role lacks privileges: {}", grants(role, missing))]
    Unprivileged { role: String, missing: Vec<String> },
    /// The call needs a table, column or function that is not as the plugin declares it at present.
    #[error("{0}")]
    Waiting(String),
    #[error(transparent)]
    Database(#[from] db::Error),
}

fn grants(role: &str, missing: &[String]) -> String {
    missing.iter().unique().map(|privilege| format!("GRANT {privilege} TO {role};")).join(" ")
}

/// This conversion is for the host's own use of a plugin's tables, where a refusal is as much a failure as any other.
impl From<Error> for db::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Database(error) => error,
            other => Self::Other(other.to_string()),
        }
    }
}
