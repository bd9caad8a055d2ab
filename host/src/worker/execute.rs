//! Takes a batch from its lease to its record.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Batch, RunFeedback, Worker, driver::Driver, guest_handler::GuestHandler, job_handler::JobHandler,
    outbox_sender::OutboxSender, result::RunResult,
};
use crate::{
    capability::{Capabilities, DryRunState, Report, Session},
    domain::{task::decision::Ending, trigger::Source},
    host::{Host, plugin_cache::LoadedPlugin},
    run::{Abort, Run, RunTransaction},
    store::run::StoredRecord,
};

impl Worker {
    /// Runs a batch, and commits it or records why not.
    pub async fn run(&self, batch: Batch) -> RunFeedback {
        self.execute_and_finish(&batch).instrument(batch.spans.first()).await
    }

    async fn execute_and_finish(&self, batch: &Batch) -> RunFeedback {
        let Batch { run, plugin, .. } = batch;
        let started_at = run.clock.now();
        let (result, session, report) = self.execute_under_lease(plugin, run).await;

        let reached = result.endings.iter().filter(|ending| **ending != Ending::Unfinished).count();
        let has_misbehaved = result.abort.as_ref().is_some_and(Abort::is_misbehaviour);
        let wasted = has_misbehaved.then(|| run.clock.now() - started_at);
        let waits_for_table = matches!(result.abort, Some(Abort::Waiting(_)));

        let mut succeeded = false;
        match self.finish(session.tx, result, report, started_at).await {
            Ok(Some(stored)) => {
                succeeded = stored.record.succeeded > 0;
                self.emit_telemetry(batch, &stored);
            }
            Ok(None) => tracing::warn!("a run had lost its lease"),
            Err(error) => tracing::warn!(%error, "cannot record a run; its tasks come back when its lease runs out"),
        }
        RunFeedback { offered: run.tasks.len(), reached, succeeded, wasted, waits_for_table }
    }

    /// Executes a run while it renews the lease, and stops it if the lease is lost.
    async fn execute_under_lease(&self, plugin: &LoadedPlugin, run: &Run) -> (RunResult, Session, Report) {
        let stop_run = self.abort.child_token();
        let done = CancellationToken::new();
        let execution = async {
            let _cancels_done = done.drop_guard_ref();
            execute(&self.host, plugin, run, None, &stop_run).await
        };
        // A renewal that is under way finishes first, so that the commit never finds the lease locked.
        let (executed, (), _) = tokio::join!(
            execution,
            self.keep_renewing(run.token, &done, &stop_run),
            done.run_until_cancelled(self.stop_if_revoked(run.token, &stop_run))
        );
        executed
    }

    /// Reports a recorded run to the metrics, its traces and the log.
    fn emit_telemetry(&self, batch: &Batch, stored: &StoredRecord) {
        let record = &stored.record;
        self.host.metrics.observe_run(&batch.run.trigger, record);
        batch.spans.end(stored.id, record);
        let outcome = <&str>::from(record.outcome);
        let error = record.error();
        if record.outcome.is_failure() {
            tracing::warn!(outcome, error, "a run has ended");
        } else {
            tracing::debug!(outcome, error, "a run has ended");
        }
    }

    /// Goes through a batch as a host would that died just before the commit. The guest sees another attempt's
    /// number than in the run that commits.
    pub async fn run_and_roll_back(&self, batch: &Batch) {
        let mut tasks = batch.run.tasks.to_vec();
        for task in &mut tasks {
            task.standing.attempts += 1;
        }
        let run = Run { tasks: tasks.into(), ..batch.run.clone() };
        let dry_run = Some(DryRunState::default());
        let (_, mut session, _) = execute(&self.host, &batch.plugin, &run, dry_run, &self.abort).await;
        session.tx.rollback().await;
    }
}

/// Gives a run's tasks to a fresh instance, a job's statement or the outbox's sender. Nothing but checkpoints has
/// committed afterwards: the run's transaction is in the session that is returned.
pub(super) async fn execute(
    host: &Host,
    plugin: &LoadedPlugin,
    run: &Run,
    dry_run: Option<DryRunState>,
    cancel: &CancellationToken,
) -> (RunResult, Session, Report) {
    let tx = RunTransaction::new(host.db.clone(), host.signals.clone(), Arc::clone(&plugin.bound), run.clone());
    let session = Session::new(tx, dry_run);
    if let Some(job) = run.trigger.job() {
        let mut handler = JobHandler::new(job, session);
        let result = Driver::new(run, &mut handler).drive(cancel).await;
        let (session, report) = handler.into_parts(result.abort.as_ref());
        return (result, session, report);
    }
    let is_outbox = *run.trigger.source() == Source::Outbox;
    match &plugin.program {
        Some(program) if !is_outbox => {
            let capabilities = Capabilities { session: Some(session), ..Capabilities::default() };
            let instance = host.runtime.instance(program, capabilities);
            let mut handler = GuestHandler { instance, timing: run.trigger.timing() };
            let result = Driver::new(run, &mut handler).drive(cancel).await;
            let Capabilities { session, report, .. } = handler.instance.into_capabilities();
            (result, session.expect("it was put there above"), report)
        }
        _ => {
            let sender = OutboxSender { run, plugin: &plugin.bound, cancel };
            let result = sender.deliver().await;
            (result, session, Report::default())
        }
    }
}
