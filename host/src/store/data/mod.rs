//! The application's tables.
//!
//! A [`Schema`] holds only what a plugin has declared, and a statement can name a column only by
//! asking the schema for it with the access that it needs. That is the grant check.

mod bind;
mod bounds;
mod call;
mod cascades;
mod catalogue;
mod checks;
mod column;
mod deadline;
mod insert;
mod key;
mod merge;
mod read;
mod sample;
mod schema;
mod scope;
mod trail;
mod upsert;
mod write;

use itertools::Itertools;

pub use bind::{Reading, find_time_column, full_name};
pub use call::call;
pub use deadline::{Look, Watch};
pub use insert::insert;
pub use merge::Merged;
pub use read::select;
pub use schema::Schema;
pub use scope::Written;
pub use trail::{Given, RowChange, Trail};
pub use upsert::upsert_if_newer;
pub use write::{change_if, change_where};

use super::db;
use crate::domain::Invalid;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The manifest does not declare it.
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
    /// It needs a table, column or function that is not as the plugin declares it at present.
    #[error("{0}")]
    Waiting(String),
    #[error(transparent)]
    Database(#[from] db::Error),
}

fn grants(role: &str, missing: &[String]) -> String {
    missing.iter().unique().map(|privilege| format!("GRANT {privilege} TO {role};")).join(" ")
}

/// For the host's own use of a plugin's tables, where a refusal is as much a failure as any other.
impl From<Error> for db::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Database(error) => error,
            other => Self::Other(other.to_string()),
        }
    }
}
