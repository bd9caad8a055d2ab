//! The operations that users ask for, whichever way they ask.

pub mod additions;
pub mod allowance;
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
mod old_rows;
pub mod paging;
pub mod plugins;
pub mod registry;
mod removal;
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
    domain::{Invalid, budget::Budget, document::Unreadable, manifest::Manifest, signals::Signals, vault::Vault},
    egress::Egress,
    runtime::{LoadError, Runtime},
    store::{
        Conn, Db,
        data::{self, Reading, Schema},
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
    pub request_memory: Budget,
}

impl Host {
    /// A new request's part of the memory that requests share.
    pub fn allowance(&self) -> allowance::Allowance {
        allowance::Allowance::new(&self.request_memory, self.config.limits.client_time.duration())
    }

    async fn bind(&self, conn: &mut Conn, manifest: &Manifest) -> db::Result<Schema> {
        let zone = self.config.database.column_zone.as_ref();
        Schema::bind(conn, manifest, Reading { zone, accepts_hidden_rows: self.config.accept_row_security }).await
    }

    /// Checks a manifest against the live tables. An error is the plugin's to fix, and a message is the admin's.
    async fn obstacle(&self, conn: &mut Conn, manifest: &Manifest) -> Result<Option<String>> {
        match self.bind(conn, manifest).await?.faults(conn, manifest).await?.into_iter().next() {
            None => Ok(None),
            Some(data::Error::NeedsAdmin(message)) => Ok(Some(message)),
            Some(error) => Err(error.into()),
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
    /// The host has no room for it at present, or cannot tell who is calling.
    #[error("{0}")]
    Busy(String),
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

impl Error {
    /// For a caller who is not known yet, and so is not told what the database has said.
    pub fn for_stranger(self) -> Self {
        match self {
            Self::Database(error) if !matches!(error, db::Error::Replaced) => {
                tracing::error!(%error, "cannot tell who is calling");
                Self::Busy("the database does not answer: the host's log says why".into())
            }
            other => other,
        }
    }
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
