//! Runs a handler on the live tables, without a lease, and rolls back.

use tokio_util::sync::CancellationToken;

use super::{ScanPosition, claim::batch_finder::BatchFinder, execute::execute, result::RunResult};
use crate::{
    capability::{DryRunState, Effects},
    db,
    db::{Purpose, statement_log, statement_log::StatementLog},
    domain::{
        task::{Task, decision, record::Record},
        time::Timestamp,
        trigger::Trigger,
    },
    host::{Host, plugin_cache::LoadedPlugin},
    run::{Abort, Run},
    store,
    store::results::RunNotes,
};

/// The batch that a claim would take at this time. Whatever finding it changes is rolled back.
pub async fn due(host: &Host, trigger: &Trigger, plugin: &LoadedPlugin, at: Timestamp) -> db::Result<Vec<Task>> {
    let mut tx = host.db.begin(Purpose::Claim).await?;
    store::trigger::lock(&mut tx, trigger.id).await?;
    let leases = store::lease::list(&mut tx, trigger.id, None).await?;
    let finder = BatchFinder::new(trigger, &plugin.bound.schema, &leases, at)?;
    let found = finder.take(&mut tx, &mut ScanPosition::default(), at).await?;
    tx.rollback().await;
    Ok(found.tasks)
}

/// What a dry run has found out.
pub struct Findings {
    /// The record that the run would have left.
    pub record: Record,
    pub effects: Effects,
    pub statements: StatementLog,
    pub plans: Vec<(String, Vec<String>)>,
}

pub async fn run(host: &Host, plugin: &LoadedPlugin, run: &Run, state: DryRunState) -> Findings {
    let started_at = run.clock.now();
    let never = CancellationToken::new();
    let execution = statement_log::record(Box::pin(execute(host, plugin, run, Some(state), &never)));
    let ((mut result, mut session, report), statements) = execution.await;
    let plans = session.dry_run.as_mut().and_then(|state| state.plans.take()).unwrap_or_default();

    let mut effects = Effects::default();
    if let Some(state) = session.dry_run.take()
        && (state.met_checkpoint || result.abort.is_none())
    {
        match session.effects(state).await {
            Ok(found) => effects = found,
            Err(abort) => result = RunResult::aborted(abort, run.tasks.len()),
        }
    }
    session.tx.rollback().await;

    let now = run.clock.now();
    let reason = result.abort.as_ref().map(Abort::reason);
    let notes = RunNotes { started_at, reason, log: Some(report.log) };
    let decisions = decision::decide(&run.trigger, &run.tasks, result.endings, now);
    let record = notes.record(&run.trigger, &run.tasks, &decisions, now);
    Findings { record, effects, statements, plans }
}
