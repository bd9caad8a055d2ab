//! Takes a batch from its lease to its record.

use std::sync::Arc;

use chrono::TimeDelta;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Batch, Worker, guest_driver::GuestDriver, outbox_sender::OutboxSender, result::RunResult};
use crate::{
    capability::{Capabilities, DryRunState, Report, Session},
    db::Purpose,
    domain::{task::decision::Ending, trigger::Source},
    host::{Host, plugin_cache::LoadedPlugin},
    run::{Abort, Run, RunTransaction},
    store,
    store::run::StoredRecord,
};

/// What the scheduler learns from a run.
#[derive(Debug, Clone, Copy)]
pub struct RunFeedback {
    offered: usize,
    reached: usize,
    pub succeeded: bool,
    /// How long the guest ran before the host had to stop it, if it had to.
    pub wasted: Option<TimeDelta>,
    /// It has met a table that cannot be used at present.
    pub is_waiting: bool,
}

impl RunFeedback {
    /// How many tasks the next claim should take, so that slow tasks are spread over the workers
    /// and quick ones share commits.
    pub fn window(self, before: Option<usize>) -> Option<usize> {
        if (1..self.offered).contains(&self.reached) { Some(self.reached * 2) } else { before?.checked_mul(4) }
    }
}

/// Gives a run's tasks to a fresh instance, or to the outbox's sender. Nothing but checkpoints has committed afterwards.
pub(super) async fn perform(
    host: &Host,
    plugin: &LoadedPlugin,
    run: &Run,
    dry_run: Option<DryRunState>,
    abort: &CancellationToken,
) -> (RunResult, Session, Report) {
    let tx = RunTransaction::new(host.db.clone(), host.signals.clone(), Arc::clone(&plugin.bound), run.clone());
    let session = Session::new(tx, dry_run);
    let Some(program) = plugin.program.as_ref().filter(|_| *run.trigger.source() != Source::Outbox) else {
        return (OutboxSender { run, bound: &plugin.bound, abort }.deliver().await, session, Report::default());
    };
    let mut instance =
        host.runtime.instance(program, Capabilities { session: Some(session), report: Report::default() });
    let result = GuestDriver::new(run, &mut instance).drive(abort).await;
    let Capabilities { session, report } = instance.into_capabilities();
    (result, session.expect("it was put there above"), report)
}

impl Worker {
    /// Goes through a batch as a host would that died just before the commit. That is another attempt than the one that commits.
    pub async fn run_and_roll_back(&self, Batch { run, plugin, .. }: &Batch) {
        let mut tasks = run.tasks.to_vec();
        tasks.iter_mut().for_each(|task| task.standing.attempts += 1);
        let run = &Run { tasks: tasks.into(), ..run.clone() };
        let (_, mut session, _) = perform(&self.host, plugin, run, Some(DryRunState::default()), &self.abort).await;
        session.tx.rollback().await;
    }

    pub async fn run(&self, batch: Batch) -> RunFeedback {
        self.perform_and_finish(&batch).instrument(batch.spans.first()).await
    }

    async fn perform_and_finish(&self, Batch { run, plugin, spans, .. }: &Batch) -> RunFeedback {
        let host = &*self.host;
        let (trigger, started_at) = (&run.trigger, run.clock.now());
        let over = self.abort.child_token();
        let driven = CancellationToken::new();
        let drive = async {
            let _stops_renewal = driven.drop_guard_ref();
            perform(host, plugin, run, None, &over).await
        };
        // A renewal that is under way finishes first, so that the fence never finds the lease locked.
        let ((result, session, report), (), _) = tokio::join!(
            drive,
            self.keep_lease(run, &driven, &over),
            driven.run_until_cancelled(self.watch_lease(run, &over))
        );

        let reached = result.endings.iter().filter(|ending| **ending != Ending::Unfinished).count();
        let wasted = result.abort.as_ref().is_some_and(Abort::is_misbehaviour).then(|| run.clock.now() - started_at);
        let is_waiting = matches!(result.abort, Some(Abort::Waiting(_)));
        let mut succeeded = false;
        match self.finish(session.tx, result, report, started_at).await {
            Ok(Some(StoredRecord { id, record, .. })) => {
                succeeded = record.succeeded > 0;
                host.metrics.observe_run(trigger, &record);
                spans.end(id, &record);
                let (outcome, error) = (<&str>::from(record.outcome), record.error());
                if record.outcome.is_failure() {
                    tracing::warn!(outcome, error, "a run has ended");
                } else {
                    tracing::debug!(outcome, error, "a run has ended");
                }
            }
            Ok(None) => tracing::warn!("a run had lost its lease"),
            Err(error) => tracing::warn!(%error, "cannot record a run; its tasks come back when its lease runs out"),
        }
        RunFeedback { offered: run.tasks.len(), reached, succeeded, wasted, is_waiting }
    }

    /// An admin's change may have taken the lease away, and then the guest must stop at once.
    async fn watch_lease(&self, run: &Run, lost: &CancellationToken) {
        let mut edits = self.host.signals.edits();
        while edits.changed().await.is_ok() {
            if let Ok(false) = async { store::lease::exists(&mut self.host.db.read().await?, run.token).await }.await {
                return lost.cancel();
            }
        }
    }

    /// Renews the lease until the guest is `driven`, and cancels `lost` if it has gone.
    async fn keep_lease(&self, run: &Run, driven: &CancellationToken, lost: &CancellationToken) {
        let (db, length) = (&self.host.db, self.host.config.lease);
        let mut pause = length.duration() / 3;
        // Only another host would take the lease away.
        while db.is_shared() && driven.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
            let renewal = async {
                let mut tx = db.begin(Purpose::Claim).await?;
                let renewed = store::lease::renew(&mut tx, run.token, db.clock().now() + length.delta()).await?;
                tx.commit().await.map(|()| renewed)
            };
            let renewed = renewal.await.unwrap_or_else(|error| {
                tracing::warn!(%error, "cannot renew a lease");
                Some(false)
            });
            let Some(renewed) = renewed else { return lost.cancel() };
            // It may have been locked by a checkpoint.
            pause = length.duration() / if renewed { 3 } else { 50 };
        }
    }
}
