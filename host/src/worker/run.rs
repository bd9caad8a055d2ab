//! Takes a batch from its lease to its record.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Batch, Worker, drive::Driver};
use crate::{
    capability::{Capabilities, Report, Session},
    domain::{fate::Ending, record::Outcome},
    store::{self, db::Purpose},
};

/// How much of its batch a run got to.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    offered: usize,
    reached: usize,
}

impl Pace {
    /// How many tasks the next claim should take, so that slow tasks are spread over the workers
    /// and quick ones share commits.
    pub fn window(self, before: Option<usize>) -> Option<usize> {
        if (1..self.offered).contains(&self.reached) { Some(self.reached * 2) } else { before?.checked_mul(4) }
    }
}

impl Worker {
    pub async fn run(&self, batch: Batch) -> Pace {
        let (host, trigger) = (&*self.host, &batch.trigger);
        let started_at = batch.clock.now();
        let session = Session::new(
            host.db.clone(),
            Arc::clone(&batch.plugin.reach),
            Arc::clone(trigger),
            Arc::clone(&batch.tasks),
            batch.clock.clone(),
        );
        let mut instance = host
            .runtime
            .instance(&batch.plugin.program, Capabilities { session: Some(session), report: Report::default() });

        let over = self.abort.child_token();
        let driven = CancellationToken::new();
        let drive = async {
            let _stops_renewal = driven.drop_guard_ref();
            Driver::new(&batch, &mut instance).drive(host.db.transaction_limit(), &over).await
        };
        // A renewal that is under way finishes first, so that the fence never finds the lease locked.
        let (verdict, ()) = tokio::join!(drive, self.keep_lease(&batch, &driven, &over));
        let Capabilities { session, report } = instance.into_capabilities();

        let reached = verdict.endings.iter().filter(|ending| **ending != Ending::Unfinished).count();
        let session = session.expect("it was put there above");
        match self.settle(&batch, session, verdict, report, started_at).await {
            Ok(Some(record)) => {
                host.metrics.observe_run(trigger, &record);
                let error = record.failures.first().map(|failure| &failure.message).or(record.reason.as_ref());
                match record.outcome {
                    Outcome::Failed | Outcome::Dead | Outcome::Retrying => {
                        tracing::warn!(%trigger, outcome = ?record.outcome, error)
                    }
                    outcome => tracing::debug!(%trigger, ?outcome, tasks = record.tasks, error),
                }
            }
            Ok(None) => tracing::warn!(%trigger, "a run had lost its lease"),
            Err(error) => {
                tracing::warn!(%trigger, %error, "cannot record a run; its tasks come back when its lease runs out")
            }
        }
        Pace { offered: batch.tasks.len(), reached }
    }

    /// Renews the lease until the guest is `driven`, and cancels `lost` if it has gone.
    async fn keep_lease(&self, batch: &Batch, driven: &CancellationToken, lost: &CancellationToken) {
        let (db, length) = (&self.host.db, self.host.config.lease);
        // Only another host would take the lease away.
        while db.is_shared() && driven.run_until_cancelled(tokio::time::sleep(length.duration() / 3)).await.is_some() {
            let renewal = async {
                let mut tx = db.begin(Purpose::Bookkeeping).await?;
                let renewed =
                    store::lease::renew(&mut tx, batch.lease.token, db.clock().now() + length.delta()).await?;
                tx.commit().await.map(|()| renewed)
            };
            match renewal.await {
                Ok(true) => {}
                Ok(false) => return lost.cancel(),
                Err(error) => tracing::warn!(trigger = %batch.trigger, %error, "cannot renew a lease"),
            }
        }
    }
}
