//! Leases a trigger's due tasks.
//!
//! Claims of one trigger take turns on its row. That is what makes its concurrency limit and its
//! keys' order hold across hosts, and lets one lease row stand for all of a run's tasks.

pub mod batch_finder;
pub mod scan_position;

use std::sync::Arc;

use chrono::TimeDelta;

use self::{batch_finder::BatchFinder, scan_position::ScanPosition};
use super::{Batch, Worker};
use crate::{
    db,
    db::{Conn, Purpose},
    domain::{
        id::{LeaseToken, TriggerId},
        task::{
            MAX_ROW_KEY_BYTES, Task,
            decision::{Ending, Failure},
        },
        time::{Timestamp, clock, clock::RunClock},
        trigger::Trigger,
    },
    host,
    host::plugin_cache,
    run::Run,
    store,
    store::{
        lease::{Held, Lease},
        occurrences,
        results::RunNotes,
    },
    telemetry::{about, traces::RunSpans},
};

/// About how long it takes to learn of an edit.
const RELOAD: TimeDelta = TimeDelta::milliseconds(20);

/// For a lease that has run out, and is locked.
const RECHECK: TimeDelta = TimeDelta::milliseconds(250);

pub struct Claim {
    pub batch: Option<Batch>,
    /// When another claim is worth making, short of a run ending or a wake-up.
    pub next: Option<Timestamp>,
}

impl Worker {
    pub async fn claim(&self, trigger: Arc<Trigger>, position: &mut ScanPosition) -> host::Result<Claim> {
        let claim = self.try_claim(Arc::clone(&trigger), position).await;
        if matches!(&claim, Err(host::Error::Database(error)) if !error.is_transient()) {
            self.host.plugins.forget_schema(&trigger.owner).await;
        }
        claim
    }

    async fn try_claim(&self, trigger: Arc<Trigger>, position: &mut ScanPosition) -> host::Result<Claim> {
        let host = &*self.host;
        let plugin = plugin_cache::load(host, &trigger.owner).await?;
        let mut tx = host.db.begin(Purpose::Claim).await?;
        let locked = store::trigger::lock(&mut tx, trigger.id).await?;
        let Some(locked) = locked.filter(|locked| locked.revision == trigger.revision) else {
            host.signals.changed();
            // Whatever woke the trigger is still there for its new revision.
            return Ok(Claim { batch: None, next: Some(host.db.clock().now() + RELOAD) });
        };
        let now = host.db.clock().observe(locked.database_now);

        position.expire(now);

        // The leases are read before the tasks, so that a run which ends in between is seen in neither or both.
        let leases = self.leases(&mut tx, &trigger, position.oldest_lease(), now).await?;
        let mut next = None;
        if let Some(schedule) = trigger.schedule() {
            next = schedule.next(locked.cursor);
            let is_astray = trigger.source().is_ticking() && locked.cursor.is_none_or(|at| clock::is_ahead(at, now));
            if is_astray || next.is_some_and(|next| next <= now) {
                next = schedule.next(occurrences::advance(&mut tx, &trigger, &schedule, locked.cursor, now).await?);
            }
        }
        // Nothing else tells when another host's lease runs out.
        let foreign = leases.iter().filter(|lease| !self.live.lock().contains(&lease.token));
        next = next.into_iter().chain(foreign.map(|lease| lease.expires_at.max(now + RECHECK))).min();

        let policy = trigger.policy();
        let room = (policy.concurrency as usize).saturating_sub(leases.len());
        let mut tasks = Vec::new();
        // A rest that is longer than any that the rate asks for began while the clock was ahead.
        let longest_rest = policy.rate.map(|rate| rate.rest_after(rate.step() as usize)).unwrap_or_default();
        let is_resting = |&until: &Timestamp| until > now && !clock::is_ahead(until - longest_rest, now);
        if let Some(rest_until) = locked.rest_until.filter(is_resting) {
            next = next.into_iter().chain([rest_until]).min();
        } else if room > 0 {
            let finder = BatchFinder::new(&trigger, &plugin.bound.schema, &leases, now)?;
            let taken = finder.take(&mut tx, position, host.config.horizon(now)).await?;
            let room_left = room > 1 || taken.tasks.is_empty();
            let owed = taken.reached.and_then(|reached| position.advance(reached, now..host.db.clock().now()));
            next = next.into_iter().chain(taken.next.filter(|_| room_left)).chain(owed).min();
            tasks = taken.tasks;
        }
        if tasks.is_empty() {
            tx.commit().await?;
            return Ok(Claim { batch: None, next });
        }

        if let Some(rate) = policy.rate {
            store::trigger::rest(&mut tx, trigger.id, Some(now + rate.rest_after(tasks.len()))).await?;
        }
        let term = now..now + host.config.lease.delta();
        let token = store::lease::create(&mut tx, trigger.id, &host.name, &Held::of(&tasks), term).await?;
        let lease = self.hold(token);
        if let Err(error) = tx.commit().await {
            // It may have gone through all the same, and then its tasks would be charged an attempt.
            self.persist(|| self.release(trigger.id, token)).await?;
            return Err(error.into());
        }
        position.note_oldest_lease(leases.first().map_or(token, |oldest| oldest.token));
        let clock = RunClock { clock: host.db.clock().clone(), claimed_at: now };
        let spans = RunSpans::start(&trigger, token, &mut tasks);
        let mut memory = host.db.memory().share();
        // They are in memory again as they are given to the guest, or sent.
        memory.add(2 * tasks.iter().map(Task::size).sum::<usize>());
        let run = Run { trigger, tasks: tasks.into(), clock, token };
        Ok(Claim { batch: Some(Batch { run, plugin, spans, _lease: lease, _memory: memory }), next })
    }

    async fn release(&self, trigger: TriggerId, token: LeaseToken) -> db::Result<()> {
        let mut tx = self.host.db.begin(Purpose::Claim).await?;
        // This waits for the claim's own transaction to end.
        store::trigger::lock(&mut tx, trigger).await?;
        store::lease::end(&mut tx, token).await?;
        tx.commit().await
    }

    /// The trigger's leases, less those that have run out, whose tasks it puts back.
    async fn leases(
        &self,
        tx: &mut Conn,
        trigger: &Trigger,
        from: Option<LeaseToken>,
        now: Timestamp,
    ) -> db::Result<Vec<Lease>> {
        let mut standing = Vec::new();
        for lease in store::lease::list(tx, trigger.id, from).await? {
            let has_run_out = lease.expires_at <= now || clock::is_ahead(lease.taken_at, now);
            let abandoned = has_run_out && !self.live.lock().contains(&lease.token);
            // A lease that cannot be ended is being committed at this moment.
            if !abandoned || !store::lease::end(tx, lease.token).await? {
                standing.push(lease);
                continue;
            }
            store::host::note_lapse(tx, &lease.host).await?;
            let mut tasks = store::task::by_ids(tx, &lease.held.ids).await?;
            let can_be_stored = |row: &Task| row.key.as_ref().is_none_or(|key| key.len() <= MAX_ROW_KEY_BYTES);
            tasks.extend(lease.held.rows().filter(can_be_stored));
            // Any of the tasks may be what killed the host.
            let reason = format!("the lease ran out: its host, {}, stopped or lost the database", lease.host);
            let endings = vec![Ending::shared(Failure::retry(&reason), tasks.len()); tasks.len()];
            let notes = RunNotes { started_at: now, reason: Some(reason), log: lease.log };
            let written = store::results::write(tx, trigger, &tasks, endings, &[], notes, now).await?;
            let stored = written.record;
            self.host.metrics.observe_lost_lease(trigger, &stored.record);
            tracing::warn!(parent: &about(trigger), run = stored.id, lease = lease.token.0, host = lease.host, tasks = tasks.len(), "recovered an abandoned lease");
        }
        Ok(standing)
    }
}
