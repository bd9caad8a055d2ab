//! What the loops and the API of a running host share.

pub mod health;
pub mod plugin_cache;
pub mod presence;

use std::{panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;

use self::plugin_cache::PluginCache;
use crate::{
    config::Config,
    db,
    db::{Conn, Db},
    domain::{Invalid, access::vault::Vault, budget::Budget, plugin::manifest::Manifest},
    egress::Egress,
    quota::Quotas,
    runtime::{LoadError, Runtime},
    signals::Signals,
    tables,
    tables::{Reading, Schema},
    telemetry::Metrics,
};

pub struct Host {
    /// A name for people, which no other running host has.
    pub name: String,
    pub config: Config,
    pub db: Db,
    pub runtime: Runtime,
    pub plugins: PluginCache,
    pub signals: Signals,
    pub metrics: Metrics,
    pub egress: Egress,
    pub vault: Vault,
    pub quotas: Quotas,
    /// The memory that all requests share.
    pub request_memory: Budget,
}

impl Host {
    /// Matches a manifest with the live tables.
    pub async fn bind(&self, conn: &mut Conn, manifest: &Manifest) -> db::Result<Schema> {
        let zone = self.config.database.column_zone.as_ref();
        let reading = Reading { zone, accepts_hidden_rows: self.config.accept_row_security };
        Schema::bind(conn, manifest, reading).await
    }

    /// Checks a manifest against the live tables. An error is the plugin's to fix, and a message is the admin's.
    pub async fn obstacle(&self, conn: &mut Conn, manifest: &Manifest) -> Result<Option<String>> {
        let schema = self.bind(conn, manifest).await?;
        let faults = schema.faults(conn, manifest).await?;
        match faults.into_iter().next() {
            None => Ok(None),
            Some(tables::Error::NeedsAdmin(message)) => Ok(Some(message)),
            Some(error) => Err(error.into()),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Why a plugin cannot be made ready to run.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Database(#[from] db::Error),
    /// The compiler has failed, through no fault of the component's.
    #[error("{0}")]
    Compiler(String),
}

impl From<tables::Error> for Error {
    fn from(error: tables::Error) -> Self {
        match error {
            tables::Error::Database(error) => Self::Database(error),
            other => Invalid(other.to_string()).into(),
        }
    }
}

impl From<LoadError> for Error {
    fn from(error: LoadError) -> Self {
        match error {
            LoadError::Invalid(invalid) => invalid.into(),
            LoadError::Compiler(_) => Self::Compiler(error.to_string()),
        }
    }
}

/// Starts a loop afresh if it panics. No loop holds anything that the database does not know.
pub async fn supervise<F: Future<Output = ()>>(name: &str, start: impl Fn() -> F) {
    while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
        tracing::error!(name, "a loop has panicked, and starts again");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    #[tokio::test]
    async fn a_loop_that_panics_starts_again() {
        let starts = &Cell::new(0);
        super::supervise("test", || async { assert!(starts.replace(starts.get() + 1) > 0) }).await;
        assert_eq!(starts.get(), 2);
    }
}
