//! Ends a run: commits it, or else rolls it back and records why.

use itertools::Itertools;

use super::{Worker, result::RunResult};
use crate::{
    capability::Report,
    db,
    db::{Conn, Purpose},
    domain::{task::decision::Ending, time::Timestamp},
    run::{Abort, Run, RunTransaction},
    store,
    store::{results, results::RunNotes, run::StoredRecord},
    tables::Schema,
};

impl Worker {
    /// Commits the run if it has not been aborted, and otherwise records the rollback.
    ///
    /// Returns the run's record, unless the lease was lost and another claim has written one.
    pub(super) async fn finish(
        &self,
        mut tx: RunTransaction,
        mut result: RunResult,
        mut report: Report,
        started_at: Timestamp,
    ) -> db::Result<Option<StoredRecord>> {
        let log = std::mem::take(&mut report.log);
        let mut notes = RunNotes { started_at, reason: None, log: Some(log) };
        if result.abort.is_none() {
            let total = result.endings.len();
            // If the commit fails, any task that has run may be the cause.
            let suspects = result.endings.iter().positions(|ending| *ending != Ending::Unfinished).collect_vec();
            match tx.finish(result.endings, notes.clone()).await {
                Ok(record) => {
                    report.commit();
                    self.host.metrics.observe_counters(&tx.run.trigger, &report.committed);
                    return Ok(Some(record));
                }
                Err(abort) => result = RunResult::aborted_by(abort, total, &suspects),
            }
        }
        // Checkpoints may have committed some counts.
        self.host.metrics.observe_counters(&tx.run.trigger, &report.committed);

        // Until it has ended, the transaction may hold the lease's row locked, and then the lease cannot be ended.
        tx.rollback().await;
        notes.reason = result.abort.as_ref().map(Abort::reason);
        let used_schema = tx.has_used_tables.then_some(&tx.plugin.schema);
        self.retry_transient(|| self.record_rollback(used_schema, &tx.run, result.endings.clone(), notes.clone())).await
    }

    /// Records a run that was rolled back. If a commit's reply was lost, and the commit went
    /// through, the lease has gone, and so nothing is recorded over it.
    async fn record_rollback(
        &self,
        used_schema: Option<&Schema>,
        run: &Run,
        mut endings: Vec<Ending>,
        mut notes: RunNotes,
    ) -> db::Result<Option<StoredRecord>> {
        // Whatever went wrong on tables that have changed is no task's fault.
        if let Some(schema) = used_schema
            && has_changed(schema, &mut self.host.db.read().await?).await
        {
            endings.fill(Ending::Unfinished);
            notes.reason = Some(Abort::SchemaChanged.to_string());
            self.host.plugins.forget_schema(&run.trigger.owner).await;
        }
        let mut tx = self.host.db.begin(Purpose::Claim).await?;
        let has_ended_lease = store::lease::end(&mut tx, run.token).await?;
        if !has_ended_lease {
            // The server may not have noticed yet that the run's own connection has broken.
            let is_locked = store::lease::exists(&mut tx, run.token).await?;
            if is_locked {
                return Err(db::Error::Conflict("the lease is locked".into()));
            }
            return Ok(None);
        }
        let written = results::write(&mut tx, &run.trigger, &run.tasks, endings, &[], notes, run.clock.now()).await?;
        tx.commit().await?;
        Ok(Some(written.record))
    }
}

/// Whether the application's tables have changed since the plugin was bound to them.
async fn has_changed(schema: &Schema, conn: &mut Conn) -> bool {
    match schema.is_current(conn).await {
        Ok(is_current) => !is_current,
        // A lasting error shows a change too, such as a schema that may no longer be used.
        Err(error) => !error.is_transient(),
    }
}
