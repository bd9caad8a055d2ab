//! The pipeline that every task goes through:
//!
//! 1. [`claim`] picks due tasks and commits a lease on them.
//! 2. [`guest_driver`] gives them to a fresh instance of the plugin, or [`outbox_sender`] sends an outbox's.
//! 3. [`finish`] commits their effects and their results together, or rolls back and records why.
//!
//! [`execute`] joins the last two, and keeps the lease alive meanwhile.

mod claim;
pub mod dry_run;
mod execute;
mod finish;
mod guest_driver;
mod outbox_sender;
mod result;

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use self::{
    claim::{Claim, scan_position::ScanPosition},
    execute::RunFeedback,
};
use crate::{
    db,
    domain::{budget::Share, id::LeaseToken},
    host::{Host, plugin_cache::LoadedPlugin},
    run::Run,
    telemetry::traces::RunSpans,
};

/// The pause between attempts to give a lease back.
const PERSISTENCE: Duration = Duration::from_millis(200);

pub struct Worker {
    host: Arc<Host>,
    /// The leases that this host is working on. It never takes them for abandoned.
    live: Arc<Mutex<HashSet<LeaseToken>>>,
    /// Rolls back the runs that are still going when a shutdown has waited long enough.
    abort: CancellationToken,
}

/// What a claim has leased, ready to run.
pub struct Batch {
    run: Run,
    plugin: LoadedPlugin,
    spans: RunSpans,
    _lease: LiveLease,
    /// For its tasks.
    _memory: Share,
}

struct LiveLease {
    token: LeaseToken,
    live: Arc<Mutex<HashSet<LeaseToken>>>,
}

impl Drop for LiveLease {
    fn drop(&mut self) {
        self.live.lock().remove(&self.token);
    }
}

impl Worker {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, live: Arc::default(), abort: CancellationToken::new() }
    }

    pub fn abort_runs(&self) {
        self.abort.cancel();
    }

    /// Tries until the database is back, or the host shuts down.
    async fn persist<T, F: Future<Output = db::Result<T>>>(&self, attempt: impl Fn() -> F) -> db::Result<T> {
        loop {
            match attempt().await {
                Err(error) if error.is_transient() && !self.abort.is_cancelled() => {
                    tokio::time::sleep(PERSISTENCE).await
                }
                outcome => return outcome,
            }
        }
    }

    fn hold(&self, token: LeaseToken) -> LiveLease {
        self.live.lock().insert(token);
        LiveLease { token, live: Arc::clone(&self.live) }
    }
}
