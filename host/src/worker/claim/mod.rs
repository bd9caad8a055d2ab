//! Leases a trigger's due tasks.
//!
//! Claims of one trigger wait for each other, by locking its row. That is what makes its concurrency limit and its
//! keys' order hold across hosts, and lets one lease row stand for all of a run's tasks.

pub mod batch_finder;
pub mod scan_position;

use std::sync::Arc;

use chrono::TimeDelta;

use self::{batch_finder::BatchFinder, scan_position::ScanPosition};
use super::{Batch, Worker, lease::LiveLease};
use crate::{
    db,
    db::{Conn, Purpose},
    domain::{
        task::Task,
        time::{Timestamp, clock, clock::RunClock},
        trigger::{Trigger, rate::Rate},
    },
    host,
    host::{plugin_cache, plugin_cache::LoadedPlugin},
    run::Run,
    store,
    store::occurrences,
    telemetry::traces::RunSpans,
};

/// About how long the trigger poller takes to load an edit.
const RELOAD_TIME: TimeDelta = TimeDelta::milliseconds(20);

pub struct Claim {
    pub batch: Option<Batch>,
    /// When another claim is worth making, short of a run ending or a wake-up.
    pub next: Option<Timestamp>,
}

impl Worker {
    pub async fn claim(&self, trigger: Arc<Trigger>, position: &mut ScanPosition) -> host::Result<Claim> {
        let claim = self.try_claim(Arc::clone(&trigger), position).await;
        // A lasting error may mean that the application's tables have changed.
        if matches!(&claim, Err(host::Error::Database(error)) if !error.is_transient()) {
            self.host.plugins.forget_schema(&trigger.owner).await;
        }
        claim
    }

    async fn try_claim(&self, trigger: Arc<Trigger>, position: &mut ScanPosition) -> host::Result<Claim> {
        let host = &*self.host;
        let plugin = plugin_cache::load(host, &trigger.owner).await?;

        // 1. Lock the trigger, and check that this host's copy of it is current.
        let mut tx = host.db.begin(Purpose::Claim).await?;
        let locked = store::trigger::lock(&mut tx, trigger.id).await?;
        let Some(locked) = locked.filter(|locked| locked.revision == trigger.revision) else {
            host.signals.changed();
            // Whatever woke the trigger is still there for its new revision.
            return Ok(Claim { batch: None, next: Some(host.db.clock().now() + RELOAD_TIME) });
        };
        let now = host.db.clock().observe(locked.database_now);
        position.expire(now);

        // 2. Put back the tasks of abandoned leases, and add those of a schedule's due occurrences.
        // The leases are read before the tasks, so that a run which ends in between is seen in neither or both.
        let leases = self.recover_leases(&mut tx, &trigger, position.oldest_lease(), now).await?;
        let next_occurrence = plan_occurrences(&mut tx, &trigger, locked.cursor, now).await?;
        let mut next = earliest(next_occurrence, self.next_recovery(&leases, now));

        // 3. Find a batch, if the rate and the concurrency limit allow another run.
        let policy = trigger.policy();
        let runs_allowed = (policy.concurrency as usize).saturating_sub(leases.len());
        let mut tasks = Vec::new();
        if let Some(until) = rate_limited_until(policy.rate, locked.rest_until, now) {
            next = earliest(next, Some(until));
        } else if runs_allowed > 0 {
            let finder = BatchFinder::new(&trigger, &plugin.bound.schema, &leases, now)?;
            let found = finder.take(&mut tx, position, host.config.horizon(now)).await?;
            if let Some(reached) = found.reached {
                let next_full_scan = position.advance(reached, now..host.db.clock().now());
                next = earliest(next, next_full_scan);
            }
            // At the concurrency limit, it is the end of a run that brings the next claim.
            let reaches_limit = runs_allowed == 1 && !found.tasks.is_empty();
            if !reaches_limit {
                next = earliest(next, found.next);
            }
            tasks = found.tasks;
        }
        if tasks.is_empty() {
            tx.commit().await?;
            return Ok(Claim { batch: None, next });
        }

        // 4. Count the batch against the rate, and lease it.
        if let Some(rate) = policy.rate {
            let until = now + rate.rest_after(tasks.len());
            store::trigger::rest(&mut tx, trigger.id, Some(until)).await?;
        }
        let lease = self.commit_lease(tx, trigger.id, &tasks, now).await?;
        let oldest_lease = leases.first().map_or(lease.token, |oldest| oldest.token);
        position.note_oldest_lease(oldest_lease);
        let batch = self.new_batch(trigger, plugin, tasks, lease, now);
        Ok(Claim { batch: Some(batch), next })
    }

    fn new_batch(
        &self,
        trigger: Arc<Trigger>,
        plugin: LoadedPlugin,
        mut tasks: Vec<Task>,
        lease: LiveLease,
        claimed_at: Timestamp,
    ) -> Batch {
        let clock = RunClock { clock: self.host.db.clock().clone(), claimed_at };
        let spans = RunSpans::start(&trigger, lease.token, &mut tasks);
        let mut memory = self.host.db.memory().share();
        // The tasks are in memory a second time as they are given to the guest, or sent.
        memory.add(2 * tasks.iter().map(Task::size).sum::<usize>());
        let run = Run { trigger, tasks: tasks.into(), clock, token: lease.token };
        Batch { run, plugin, spans, _lease: lease, _memory: memory }
    }
}

/// Stores a schedule's due occurrences as tasks, and returns the time of the next. Other triggers have none.
async fn plan_occurrences(
    tx: &mut Conn,
    trigger: &Trigger,
    cursor: Option<Timestamp>,
    now: Timestamp,
) -> db::Result<Option<Timestamp>> {
    let Some(schedule) = trigger.schedule() else { return Ok(None) };
    let next = schedule.next(cursor);
    let is_due = next.is_some_and(|next| next <= now);
    // Ticks count on from the cursor, which must be set afresh if it is missing or dates from a clock that was ahead.
    let needs_new_cursor = trigger.source().is_ticking() && cursor.is_none_or(|at| clock::is_ahead(at, now));
    if !is_due && !needs_new_cursor {
        return Ok(next);
    }
    let cursor = occurrences::advance(tx, trigger, &schedule, cursor, now).await?;
    Ok(schedule.next(cursor))
}

/// The time until which the rate lets no run start, given the time that the last claim has `stored`.
fn rate_limited_until(rate: Option<Rate>, stored: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
    let until = stored.filter(|until| *until > now)?;
    // A wait that is longer than any that the rate asks for began while the clock was ahead.
    let longest_wait = rate.map(|rate| rate.rest_after(rate.step() as usize)).unwrap_or_default();
    let began_ahead = clock::is_ahead(until - longest_wait, now);
    (!began_ahead).then_some(until)
}

/// The earlier of two times, either of which may be missing.
fn earliest(a: Option<Timestamp>, b: Option<Timestamp>) -> Option<Timestamp> {
    a.into_iter().chain(b).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::fixtures::at;

    const HOUR: i64 = 3_600_000;

    fn hourly() -> Option<Rate> {
        Some("1/1h".parse().unwrap())
    }

    #[test]
    fn a_rate_holds_runs_back_until_the_stored_time() {
        assert_eq!(rate_limited_until(hourly(), Some(at(HOUR)), at(0)), Some(at(HOUR)));
        assert_eq!(rate_limited_until(hourly(), Some(at(HOUR)), at(HOUR)), None);
        assert_eq!(rate_limited_until(hourly(), None, at(0)), None);
    }

    #[test]
    fn a_wait_that_began_while_the_clock_was_ahead_is_ignored() {
        assert_eq!(rate_limited_until(hourly(), Some(at(2 * HOUR)), at(0)), None);
    }
}
