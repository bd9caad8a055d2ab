//! A lease's life on this host: a claim commits it, its run renews it, and a later claim recovers it if it runs out.
//!
//! A run that ends deletes its own lease: see [`super::finish`].

use std::{collections::HashSet, sync::Arc};

use chrono::TimeDelta;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Worker;
use crate::{
    db,
    db::{Conn, Purpose},
    domain::{
        id::{LeaseToken, TriggerId},
        task::{
            MAX_ROW_KEY_BYTES, Task,
            decision::{Ending, Failure},
        },
        time::{Timestamp, clock},
        trigger::Trigger,
    },
    store,
    store::{
        lease::{Held, Lease},
        results::RunNotes,
    },
    telemetry::about,
};

/// How soon a claim comes back to a lease that has run out, but was locked.
const RECHECK: TimeDelta = TimeDelta::milliseconds(250);

/// The leases that this host is working on. It never takes them for abandoned.
#[derive(Default)]
pub(super) struct LiveLeases(Arc<Mutex<HashSet<LeaseToken>>>);

/// Keeps a lease among the [`LiveLeases`] until it is dropped.
pub(super) struct LiveLease {
    pub token: LeaseToken,
    live: Arc<Mutex<HashSet<LeaseToken>>>,
}

impl LiveLeases {
    fn add(&self, token: LeaseToken) -> LiveLease {
        self.0.lock().insert(token);
        LiveLease { token, live: Arc::clone(&self.0) }
    }

    fn contains(&self, token: LeaseToken) -> bool {
        self.0.lock().contains(&token)
    }
}

impl Drop for LiveLease {
    fn drop(&mut self) {
        self.live.lock().remove(&self.token);
    }
}

/// Taking a lease.
impl Worker {
    /// Writes a lease on the tasks, and commits the claim's transaction.
    pub(super) async fn commit_lease(
        &self,
        mut tx: Conn,
        trigger: TriggerId,
        tasks: &[Task],
        now: Timestamp,
    ) -> db::Result<LiveLease> {
        let term = now..now + self.host.config.lease.delta();
        let token = store::lease::create(&mut tx, trigger, &self.host.name, &Held::of(tasks), term).await?;
        let lease = self.live_leases.add(token);
        if let Err(error) = tx.commit().await {
            // The commit may have gone through all the same. The lease would run out, and cost its tasks an attempt.
            self.retry_transient(|| self.release_lease(trigger, token)).await?;
            return Err(error);
        }
        Ok(lease)
    }

    async fn release_lease(&self, trigger: TriggerId, token: LeaseToken) -> db::Result<()> {
        let mut tx = self.host.db.begin(Purpose::Claim).await?;
        // The lock waits for the claim's own transaction to end.
        store::trigger::lock(&mut tx, trigger).await?;
        store::lease::end(&mut tx, token).await?;
        tx.commit().await
    }
}

/// Keeping a lease during its run.
impl Worker {
    /// Renews the lease until `done` is cancelled. Cancels `stop_run` if the lease has gone.
    pub(super) async fn keep_renewing(
        &self,
        token: LeaseToken,
        done: &CancellationToken,
        stop_run: &CancellationToken,
    ) {
        let term = self.host.config.lease.duration();
        let mut pause = term / 3;
        // Only another host would take the lease away.
        while self.host.db.is_shared() {
            let slept = done.run_until_cancelled(tokio::time::sleep(pause)).await;
            if slept.is_none() {
                return;
            }
            let renewed = self.renew_lease(token).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot renew a lease");
                Some(false)
            });
            let Some(is_renewed) = renewed else {
                stop_run.cancel();
                return;
            };
            // A checkpoint may have had the lease locked, so the next attempt comes soon.
            pause = if is_renewed { term / 3 } else { term / 50 };
        }
    }

    /// Tells whether the lease has been renewed, or `None` if it has gone.
    async fn renew_lease(&self, token: LeaseToken) -> db::Result<Option<bool>> {
        let mut tx = self.host.db.begin(Purpose::Claim).await?;
        let expires_at = self.host.db.clock().now() + self.host.config.lease.delta();
        let renewed = store::lease::renew(&mut tx, token, expires_at).await?;
        tx.commit().await?;
        Ok(renewed)
    }

    /// Cancels `stop_run` when an admin's change has taken the lease away, because the guest must then stop at once.
    pub(super) async fn stop_if_revoked(&self, token: LeaseToken, stop_run: &CancellationToken) {
        let mut edits = self.host.signals.edits();
        while edits.changed().await.is_ok() {
            if let Ok(false) = self.lease_exists(token).await {
                stop_run.cancel();
                return;
            }
        }
    }

    async fn lease_exists(&self, token: LeaseToken) -> db::Result<bool> {
        let mut conn = self.host.db.read().await?;
        store::lease::exists(&mut conn, token).await
    }
}

/// Recovering the leases that have been abandoned.
impl Worker {
    /// Ends the trigger's abandoned leases and puts their tasks back. Returns the leases that remain.
    pub(super) async fn recover_leases(
        &self,
        tx: &mut Conn,
        trigger: &Trigger,
        from: Option<LeaseToken>,
        now: Timestamp,
    ) -> db::Result<Vec<Lease>> {
        let leases = store::lease::list(tx, trigger.id, from).await?;
        let mut remaining = Vec::new();
        for lease in leases {
            let has_run_out = lease.expires_at <= now || clock::is_ahead(lease.taken_at, now);
            let is_abandoned = has_run_out && !self.live_leases.contains(lease.token);
            // A lease that cannot be ended is being committed at this moment.
            if is_abandoned && store::lease::end(tx, lease.token).await? {
                self.record_abandoned(tx, trigger, lease, now).await?;
            } else {
                remaining.push(lease);
            }
        }
        Ok(remaining)
    }

    /// Records the run of an abandoned lease as failed, so that its tasks are tried again.
    async fn record_abandoned(&self, tx: &mut Conn, trigger: &Trigger, lease: Lease, now: Timestamp) -> db::Result<()> {
        store::host::note_lapse(tx, &lease.host).await?;
        let mut tasks = store::task::by_ids(tx, &lease.held.ids).await?;
        let can_be_stored = |row: &Task| row.key.as_ref().is_none_or(|key| key.len() <= MAX_ROW_KEY_BYTES);
        tasks.extend(lease.held.rows().filter(can_be_stored));

        // Any of the tasks may be what killed the host.
        let reason = format!("the lease ran out: its host, {}, stopped or lost the database", lease.host);
        let ending = Ending::shared(Failure::retry(&reason), tasks.len());
        let endings = vec![ending; tasks.len()];
        let notes = RunNotes { started_at: now, reason: Some(reason), log: lease.log };
        let written = store::results::write(tx, trigger, &tasks, endings, &[], notes, now).await?;

        let stored = written.record;
        self.host.metrics.observe_lost_lease(trigger, &stored.record);
        tracing::warn!(
            parent: &about(trigger),
            run = stored.id,
            lease = lease.token.0,
            host = lease.host,
            tasks = tasks.len(),
            "recovered an abandoned lease"
        );
        Ok(())
    }

    /// When a lease that this host is not working on may next need recovering. No signal tells of that.
    pub(super) fn next_recovery(&self, leases: &[Lease], now: Timestamp) -> Option<Timestamp> {
        let foreign = leases.iter().filter(|lease| !self.live_leases.contains(lease.token));
        foreign.map(|lease| lease.expires_at.max(now + RECHECK)).min()
    }
}
