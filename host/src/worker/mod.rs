//! The pipeline that every task goes through:
//!
//! 1. [`claim`] picks a batch of due tasks and commits a [`lease`] on them, which keeps other claims away.
//! 2. [`driver`] gives them to a fresh instance of the plugin or to a job's statement, or [`outbox_sender`] sends an
//!    outbox's. Either yields a [`result`], which says how each task has ended.
//! 3. [`finish`] commits the tasks' effects and their results together, or rolls back and records why. The commit
//!    deletes the lease, so a run that has lost its lease cannot commit.
//!
//! [`execute`] joins the last two, keeps the lease alive meanwhile, and gives the scheduler its [`feedback`].

mod claim;
mod driver;
pub mod dry_run;
mod execute;
mod feedback;
mod finish;
#[cfg(test)]
pub mod fixtures;
mod guest_handler;
mod job_handler;
mod lease;
mod outbox_sender;
mod result;

use std::{sync::Arc, time::Duration};

use tokio_util::sync::CancellationToken;

use self::lease::{LiveLease, LiveLeases};
pub use self::{
    claim::{Claim, scan_position::ScanPosition},
    feedback::RunFeedback,
};
use crate::{
    db,
    domain::budget::Share,
    host::{Host, plugin_cache::LoadedPlugin},
    run::Run,
    telemetry::traces::RunSpans,
};

/// The pause between attempts to give a lease back.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

/// Claims and runs batches. One serves all of a host's turns at once.
pub struct Worker {
    host: Arc<Host>,
    live_leases: LiveLeases,
    /// Rolls back the runs that are still going when a shutdown has waited long enough.
    abort: CancellationToken,
}

/// What a claim has leased, ready to run.
pub struct Batch {
    run: Run,
    plugin: LoadedPlugin,
    spans: RunSpans,
    _lease: LiveLease,
    /// Counts the tasks against the memory that all runs share.
    _memory: Share,
}

impl Worker {
    pub fn new(host: Arc<Host>) -> Self {
        Self { host, live_leases: LiveLeases::default(), abort: CancellationToken::new() }
    }

    pub fn abort_runs(&self) {
        self.abort.cancel();
    }

    /// Repeats an attempt until the database is back, or the host shuts down.
    async fn retry_transient<T, F: Future<Output = db::Result<T>>>(&self, attempt: impl Fn() -> F) -> db::Result<T> {
        loop {
            match attempt().await {
                Err(error) if error.is_transient() && !self.abort.is_cancelled() => {
                    tokio::time::sleep(RETRY_PAUSE).await
                }
                outcome => return outcome,
            }
        }
    }
}
