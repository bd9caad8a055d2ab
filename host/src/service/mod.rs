//! The operations that users ask for, whichever way they ask.

pub mod additions;
pub mod doctor;
pub mod install;
pub mod intake;
pub mod plugins;
pub mod registry;
pub mod schedule;
pub mod tasks;
pub mod time_columns;
pub mod triggers;

use crate::{
    config::Config,
    domain::{Invalid, manifest::Manifest, signals::Signals},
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
    pub config: Config,
    pub db: Db,
    pub runtime: Runtime,
    pub registry: registry::Registry,
    pub signals: Signals,
    pub metrics: Metrics,
}

impl Host {
    async fn bind(&self, conn: &mut Conn, manifest: &Manifest) -> data::Result<Schema> {
        Schema::bind(conn, manifest, self.config.database.column_zone.as_ref()).await
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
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
