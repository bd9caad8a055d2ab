//! The operations that users ask for, whichever way they ask.

pub mod additions;
pub mod change;
pub mod configuration;
pub mod desk;
pub mod doctor;
pub mod health;
pub mod history;
pub mod hosts;
pub mod install;
pub mod intake;
pub mod notices;
pub mod occurrences;
pub mod paging;
pub mod plugins;
pub mod registry;
pub mod schedule;
pub mod search;
pub mod settings;
pub mod signing;
pub mod tasks;
pub mod teams;
pub mod time_columns;
pub mod tokens;
pub mod triggers;
pub mod versions;

use crate::{
    capability::Quotas,
    config::Config,
    domain::{Invalid, document::Unreadable, manifest::Manifest, signals::Signals, vault::Vault},
    egress::Egress,
    runtime::{LoadError, Runtime},
    store::{
        Conn, Db,
        data::{self, Schema},
        db,
    },
    telemetry::Metrics,
};

/// The parts of a running host that everything else shares.
pub struct Host {
    /// For people. No other running host has it.
    pub name: String,
    pub config: Config,
    pub db: Db,
    pub runtime: Runtime,
    pub registry: registry::Registry,
    pub signals: Signals,
    pub metrics: Metrics,
    pub egress: Egress,
    pub vault: Vault,
    pub desk: desk::Desk,
    pub quotas: Quotas,
}

impl Host {
    async fn bind(&self, conn: &mut Conn, manifest: &Manifest) -> data::Result<Schema> {
        let schema = Schema::bind(conn, manifest, self.config.database.column_zone.as_ref()).await?;
        if let Some(table) = schema.tables_with_hidden_rows().next().filter(|_| !self.config.accept_row_security) {
            return Err(data::Error::NeedsAdmin(format!(
                "row-level security may hide rows of `{table}`, which a plugin would take for absent: give the host's role BYPASSRLS, or start the hosts with --accept-row-security"
            )));
        }
        Ok(schema)
    }

    /// Checks a manifest against the live tables. An error is the plugin's to fix, and a message is the admin's.
    async fn obstacle(&self, conn: &mut Conn, manifest: &Manifest) -> Result<Option<String>> {
        match self.bind(conn, manifest).await {
            Ok(_) => Ok(None),
            Err(data::Error::NeedsAdmin(message)) => Ok(Some(message)),
            Err(error) => Err(error.into()),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The caller is not known.
    #[error("{0}")]
    Unknown(String),
    /// The caller's token or team lacks a right.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    TooLarge(String),
    /// The same request may succeed later.
    #[error("{0}")]
    Full(String),
    #[error("{0}")]
    NotFound(String),
    /// The input cannot be parsed.
    #[error("{0}")]
    Malformed(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The request is sound, but not in the present state.
    #[error("{0}")]
    Conflict(String),
    /// What the request builds on has changed since it was read.
    #[error("{0}")]
    Outdated(String),
    #[error(transparent)]
    Database(#[from] db::Error),
    #[error("{0}")]
    Internal(String),
}

impl From<data::Error> for Error {
    fn from(error: data::Error) -> Self {
        match error {
            data::Error::Database(error) => Self::Database(error),
            other => Invalid(other.to_string()).into(),
        }
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        match error {
            LoadError::Invalid(invalid) => invalid.into(),
            LoadError::Compiler(_) => Self::Internal(error.to_string()),
        }
    }
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        match error {
            Unreadable::Malformed(message) => Self::Malformed(message),
            Unreadable::TooMany | Unreadable::TooLong(_) => Self::TooLarge(error.to_string()),
            Unreadable::Invalid(invalid) => invalid.into(),
        }
    }
}
