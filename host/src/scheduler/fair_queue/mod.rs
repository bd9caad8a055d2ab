//! What the dispatcher knows about each trigger, and whose turn it is.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use chrono::TimeDelta;

use super::{
    DeadlineDue, TriggerDue,
    circuit_breaker::CircuitBreaker,
    worker_pool::{Usage, WorkerPool},
};
use crate::{
    domain::{
        id::{PluginId, TriggerId},
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    worker::{RunFeedback, ScanPosition},
};

/// How long a trigger gets no turn after a claim has failed, or a turn has panicked.
const DELAY_AFTER_ERROR: TimeDelta = TimeDelta::seconds(1);
/// How long a trigger gets no turn after a run has met a table that cannot be used, so that a backlog of such tasks
/// is not churned through.
const DELAY_FOR_TABLE: TimeDelta = TimeDelta::milliseconds(100);
/// The pool for outboxes is so many times as large as the pool for guests.
const OUTBOX_POOL_FACTOR: u32 = 8;
/// Sorts after every trigger that is due at the same time.
const LAST_ID: TriggerId = TriggerId(i64::MAX);

pub struct FairQueue {
    triggers: HashMap<TriggerId, TriggerState>,
    /// The triggers that have a due time and are not paused, so that choosing a turn need not look at all triggers.
    by_due_time: BTreeSet<(Timestamp, TriggerId)>,
    guest_pool: WorkerPool,
    /// An outbox's run has no guest and mostly waits, so it takes no worker from the guests.
    outbox_pool: WorkerPool,
    breakers: HashMap<PluginId, CircuitBreaker>,
    /// The serial number of the last turn.
    last_turn: u64,
}

pub struct TriggerState {
    pub trigger: Arc<Trigger>,
    pub position: ScanPosition,
    /// When a claim may find something.
    due: Option<Timestamp>,
    /// No turn starts before this time, because the last one failed.
    delayed_until: Option<Timestamp>,
    /// The most turns at once.
    max_turns: usize,
    /// A claim is under way. A second one would only wait for its lock.
    is_claiming: bool,
    usage: Usage,
}

/// A due trigger for which there is a worker.
struct Candidate<'a> {
    state: &'a TriggerState,
    /// When its turn may start.
    ready_at: Timestamp,
    team_usage: Usage,
}

impl TriggerState {
    /// The state for a new trigger, or for a new revision. The turns of the `outdated` revision still count.
    fn new(trigger: Arc<Trigger>, outdated: Option<&Self>) -> Self {
        Self {
            max_turns: max_turns(&trigger),
            trigger,
            position: ScanPosition::default(),
            due: outdated.and_then(|state| state.due),
            delayed_until: None,
            is_claiming: outdated.is_some_and(|state| state.is_claiming),
            usage: outdated.map(|state| state.usage).unwrap_or_default(),
        }
    }

    /// When the trigger wants its next turn. `None` if it has no work, or must wait for a turn that is under way.
    fn ready_at(&self) -> Option<Timestamp> {
        if self.is_claiming || self.usage.workers >= self.max_turns {
            return None;
        }
        let due = self.due?;
        Some(self.delayed_until.map_or(due, |until| until.max(due)))
    }
}

fn max_turns(trigger: &Trigger) -> usize {
    let policy = trigger.policy();
    if policy.paused {
        0
    } else if trigger.source().is_schedule() {
        // A schedule's claims also plan its occurrences, which must go on during a run. The claim applies the limit.
        usize::MAX
    } else {
        policy.concurrency as usize
    }
}

fn is_outbox(trigger: &Trigger) -> bool {
    *trigger.source() == Source::Outbox
}

/// Learning when triggers have work.
impl FairQueue {
    pub fn new(workers: u32, reserve: u32) -> Self {
        Self {
            triggers: HashMap::new(),
            by_due_time: BTreeSet::new(),
            guest_pool: WorkerPool::new(workers, reserve),
            outbox_pool: WorkerPool::new(workers * OUTBOX_POOL_FACTOR, reserve * OUTBOX_POOL_FACTOR),
            breakers: HashMap::new(),
            last_turn: 0,
        }
    }

    /// Notes that a claim may find something at this time. Tells whether the trigger is known.
    pub fn wake(&mut self, id: TriggerId, at: Option<Timestamp>) -> bool {
        let Some(state) = self.triggers.get_mut(&id) else { return false };
        if let Some(due) = state.due {
            self.by_due_time.remove(&(due, id));
        }
        state.due = [state.due, at].into_iter().flatten().min();
        let is_paused = state.max_turns == 0;
        if !is_paused && let Some(due) = state.due {
            self.by_due_time.insert((due, id));
        }
        true
    }

    /// Replaces the known triggers by a list of all that are in use.
    pub fn replace_triggers(&mut self, triggers: Vec<TriggerDue>) {
        let mut known = std::mem::take(&mut self.triggers);
        self.by_due_time.clear();
        for TriggerDue { trigger, due } in triggers {
            let id = trigger.id;
            let state = match known.remove(&id) {
                Some(state) if state.trigger.revision == trigger.revision => state,
                outdated => TriggerState::new(trigger, outdated.as_ref()),
            };
            self.triggers.insert(id, state);
            self.wake(id, due);
        }
    }

    /// Takes in what the deadline poller has found, unless the trigger has been edited since.
    pub fn note_deadline(&mut self, found: &DeadlineDue) {
        let Some(state) = self.triggers.get_mut(&found.trigger) else { return };
        if state.trigger.revision == found.revision {
            state.position.floor = Some(found.floor);
            self.wake(found.trigger, found.due);
        }
    }

    /// Makes every trigger due now. After the clock has been set back, any time that is known here may be far off.
    pub fn forget_times(&mut self, now: Timestamp) {
        self.breakers.values_mut().for_each(CircuitBreaker::reset);
        for state in self.triggers.values_mut() {
            state.delayed_until = None;
            state.position = ScanPosition::default();
        }
        let ids: Vec<_> = self.triggers.keys().copied().collect();
        for id in ids {
            self.wake(id, Some(now));
        }
    }
}

/// Choosing whose turn it is.
impl FairQueue {
    /// When the next turn can be taken.
    pub fn next_ready(&self, now: Timestamp) -> Option<Timestamp> {
        let due_later = self.by_due_time.range((now, LAST_ID)..).next().map(|&(at, _)| at);
        let due_already = self.candidates(now).map(|candidate| candidate.ready_at);
        due_already.chain(due_later).min()
    }

    /// Gives a worker to the ready trigger that has had least: fairly between teams, and then between a team's
    /// triggers. The worker stays taken until [`Self::end_turn`].
    pub fn take_turn(&mut self, now: Timestamp) -> Option<&TriggerState> {
        let id = self.choose(now)?;
        let state = self.triggers.get_mut(&id)?;
        let owner = &state.trigger.owner;

        self.last_turn += 1;
        state.usage.start_turn(self.last_turn);
        if is_outbox(&state.trigger) {
            self.outbox_pool.start_turn(owner.team_id, self.last_turn);
        } else {
            self.guest_pool.start_turn(owner.team_id, self.last_turn);
            self.breakers.entry(owner.plugin_id).or_default().open_turns += 1;
        }

        // The claim will tell when the trigger is next due.
        let due = state.due.take()?;
        self.by_due_time.remove(&(due, id));
        state.is_claiming = true;
        Some(state)
    }

    fn choose(&self, now: Timestamp) -> Option<TriggerId> {
        let ready = self.candidates(now).filter(|candidate| candidate.ready_at <= now);
        let chosen = ready.min_by_key(|candidate| (candidate.team_usage, candidate.state.usage))?;
        Some(chosen.state.trigger.id)
    }

    fn candidates(&self, now: Timestamp) -> impl Iterator<Item = Candidate<'_>> {
        let due = self.by_due_time.range(..=(now, LAST_ID));
        due.filter_map(move |&(_, id)| self.candidate(id))
    }

    fn candidate(&self, id: TriggerId) -> Option<Candidate<'_>> {
        let state = self.triggers.get(&id)?;
        let owner = &state.trigger.owner;
        let mut ready_at = state.ready_at()?;
        if let Some(breaker) = self.breakers.get(&owner.plugin_id) {
            ready_at = breaker.admit(owner.version, ready_at)?;
        }
        let pool = if is_outbox(&state.trigger) { &self.outbox_pool } else { &self.guest_pool };
        let team_usage = pool.team_usage(owner.team_id);
        pool.has_worker_for(team_usage, state.usage).then_some(Candidate { state, ready_at, team_usage })
    }
}

/// Learning how a turn went. Its trigger may have been edited or removed meanwhile.
impl FairQueue {
    /// Takes in a claim that has reached `position`, and has said that another is worth making at `next`.
    pub fn note_claim(&mut self, id: TriggerId, position: ScanPosition, next: Option<Timestamp>) {
        if let Some(state) = self.triggers.get_mut(&id) {
            state.position.update_from(position);
            state.is_claiming = false;
        }
        self.wake(id, next);
    }

    /// Takes in a run that has ended. Tells whether it has opened its plugin's circuit breaker.
    pub fn note_run(&mut self, trigger: &Trigger, feedback: RunFeedback, now: Timestamp) -> bool {
        if let Some(state) = self.triggers.get_mut(&trigger.id) {
            state.position.window = feedback.window(state.position.window);
            if feedback.waits_for_table {
                state.delayed_until = Some(now + DELAY_FOR_TABLE);
            }
        }
        self.wake(trigger.id, Some(now));
        self.breaker(trigger).observe(trigger.owner.version, feedback, now)
    }

    /// Takes in a claim that has failed, or a turn that has panicked.
    pub fn note_error(&mut self, id: TriggerId, now: Timestamp) {
        if let Some(state) = self.triggers.get_mut(&id) {
            state.is_claiming = false;
            state.delayed_until = Some(now + DELAY_AFTER_ERROR);
        }
        self.wake(id, Some(now));
    }

    /// Frees the worker that [`Self::take_turn`] gave to the trigger.
    pub fn end_turn(&mut self, trigger: &Trigger) {
        if is_outbox(trigger) {
            self.outbox_pool.end_turn(trigger.owner.team_id);
        } else {
            self.guest_pool.end_turn(trigger.owner.team_id);
            self.breaker(trigger).open_turns -= 1;
        }
        if let Some(state) = self.triggers.get_mut(&trigger.id) {
            state.usage.end_turn();
        }
    }

    fn breaker(&mut self, trigger: &Trigger) -> &mut CircuitBreaker {
        self.breakers.entry(trigger.owner.plugin_id).or_default()
    }
}

#[cfg(test)]
mod tests;
