//! Ends a run: commits it, or else rolls it back and records why.

use itertools::Itertools;

use super::{Worker, result::RunResult};
use crate::{
    capability::Report,
    db::{self, Conn, Purpose},
    domain::{task::decision::Ending, time::Timestamp},
    run::{Abort, Run, RunTransaction},
    store::{
        self,
        results::{self, RunNotes},
        run::StoredRecord,
    },
    tables::Schema,
};

impl Worker {
    /// Returns the run's record, unless the lease was lost and another claim has written one.
    pub(super) async fn finish(
        &self,
        mut tx: RunTransaction,
        mut result: RunResult,
        mut report: Report,
        started_at: Timestamp,
    ) -> db::Result<Option<StoredRecord>> {
        let mut notes = RunNotes { started_at, reason: None, log: Some(std::mem::take(&mut report.log)) };
        if result.abort.is_none() {
            let total = result.endings.len();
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

        // Until it has ended, the transaction may hold the lease's row, and the fence would take that for lost.
        tx.rollback().await;
        notes.reason = result.abort.as_ref().map(Abort::reason);
        let used = tx.has_used_tables.then_some(&tx.plugin.schema);
        self.persist(|| self.record_rollback(used, &tx.run, result.endings.clone(), notes.clone())).await
    }

    /// Records a run that was rolled back. If a commit's reply was lost, and the commit went
    /// through, the fence is what keeps this from undoing it.
    async fn record_rollback(
        &self,
        used: Option<&Schema>,
        run: &Run,
        mut endings: Vec<Ending>,
        mut notes: RunNotes,
    ) -> db::Result<Option<StoredRecord>> {
        // Whatever went wrong on tables that have changed is no task's fault.
        if let Some(schema) = used
            && has_changed(schema, &mut self.host.db.read().await?).await
        {
            endings.fill(Ending::Unfinished);
            notes.reason = Some(Abort::SchemaChanged.to_string());
            self.host.plugins.forget_schema(&run.trigger.owner).await;
        }
        let mut tx = self.host.db.begin(Purpose::Claim).await?;
        if !store::lease::end(&mut tx, run.token).await? {
            // The server may not have noticed yet that the run's own connection has broken.
            let is_locked = store::lease::exists(&mut tx, run.token).await?;
            return if is_locked { Err(db::Error::Conflict("the lease is locked".into())) } else { Ok(None) };
        }
        let written = results::write(&mut tx, &run.trigger, &run.tasks, endings, &[], notes, run.clock.now()).await?;
        tx.commit().await?;
        Ok(Some(written.record))
    }
}

/// A lasting error shows a change too, such as a schema that may no longer be used.
async fn has_changed(schema: &Schema, conn: &mut Conn) -> bool {
    schema.is_current(conn).await.map_or_else(|error| !error.is_transient(), |is_current| !is_current)
}
