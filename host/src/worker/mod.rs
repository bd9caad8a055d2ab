//! The pipeline that every task goes through:
//!
//! 1. [`claim`] picks due tasks and commits a lease on them.
//! 2. [`drive`] gives them to a fresh instance of the plugin, or [`courier`] sends an outbox's.
//! 3. [`settle`] commits their effects and their fates together, behind the lease's fence.
//!
//! [`run`] joins the last two, and keeps the lease alive meanwhile.

mod claim;
mod courier;
mod drive;
pub mod dry_run;
mod lanes;
mod run;
mod settle;
mod shortcut;
mod verdict;

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub use claim::Claim;
pub use lanes::Bookmark;
pub use run::Pace;
pub use settle::cancel_unmatched;

use crate::{
    capability::Run,
    domain::{budget::Share, id::LeaseToken},
    service::{Host, registry::Loaded},
    store,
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
    plugin: Loaded,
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
    async fn persist<T, F: Future<Output = store::Result<T>>>(&self, attempt: impl Fn() -> F) -> store::Result<T> {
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
