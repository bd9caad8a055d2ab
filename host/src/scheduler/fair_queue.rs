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
mod tests {
    use super::*;
    use crate::worker::fixtures::{at, succeeded, trapped_after, trigger};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const HOUR: i64 = 3_600_000;
    const NOBODY: [i64; 0] = [];

    /// A queue whose triggers are all due now.
    fn queue_of(workers: u32, reserve: u32, triggers: &[Arc<Trigger>]) -> FairQueue {
        let mut queue = FairQueue::new(workers, reserve);
        poll(&mut queue, triggers, Some(NOW));
        queue
    }

    fn poll(queue: &mut FairQueue, triggers: &[Arc<Trigger>], due: Option<Timestamp>) {
        let polled = triggers.iter().map(|trigger| TriggerDue { trigger: Arc::clone(trigger), due });
        queue.replace_triggers(polled.collect());
    }

    /// Takes a turn whose claim leaves more tasks due.
    fn start_run(queue: &mut FairQueue, now: Timestamp) -> Option<Arc<Trigger>> {
        let trigger = Arc::clone(&queue.take_turn(now)?.trigger);
        queue.note_claim(trigger.id, ScanPosition::default(), Some(now));
        Some(trigger)
    }

    /// Starts runs until no trigger gets a turn, and returns their triggers' ids in order.
    fn start_all(queue: &mut FairQueue, now: Timestamp) -> Vec<i64> {
        let runs = std::iter::from_fn(|| start_run(queue, now));
        runs.take(100).map(|trigger| trigger.id.0).collect()
    }

    fn fail_claim(queue: &mut FairQueue, now: Timestamp) {
        let trigger = Arc::clone(&queue.take_turn(now).unwrap().trigger);
        queue.note_error(trigger.id, now);
        queue.end_turn(&trigger);
    }

    /// Takes a whole turn. Tells whether it has opened the circuit breaker.
    fn run(queue: &mut FairQueue, feedback: RunFeedback, now: Timestamp) -> bool {
        let trigger = start_run(queue, now).unwrap();
        let has_opened = queue.note_run(&trigger, feedback, now);
        queue.end_turn(&trigger);
        has_opened
    }

    /// Makes a plugin back off for a second.
    fn open_breaker(queue: &mut FairQueue, now: Timestamp) {
        let opened = [(); 3].map(|()| run(queue, trapped_after(1000), now));
        assert_eq!(opened, [false, false, true]);
    }

    fn deadline_due(revision: i64) -> DeadlineDue {
        DeadlineDue { trigger: TriggerId(1), revision, due: Some(NOW), floor: at(-10) }
    }

    #[test]
    fn a_trigger_gets_no_turn_before_its_earliest_due_time() {
        let mut queue = FairQueue::new(1, 0);
        poll(&mut queue, &[trigger(1).build()], None);
        assert_eq!(queue.next_ready(NOW), None);

        for due in [900, 500, 700] {
            assert!(queue.wake(TriggerId(1), Some(at(due))));
        }
        assert_eq!(queue.next_ready(NOW), Some(at(500)));
        assert_eq!(start_all(&mut queue, at(499)), NOBODY);
        assert_eq!(start_all(&mut queue, at(500)), [1]);
    }

    #[test]
    fn a_claim_that_finds_nothing_more_leaves_the_trigger_asleep() {
        let idle = trigger(1).build();
        let mut queue = queue_of(1, 0, std::slice::from_ref(&idle));
        assert!(queue.take_turn(NOW).is_some());
        queue.note_claim(idle.id, ScanPosition::default(), None);
        queue.end_turn(&idle);
        assert_eq!(queue.next_ready(NOW), None);
    }

    #[test]
    fn a_wake_up_during_a_claim_waits_for_that_claim_and_is_not_lost() {
        let mut queue = queue_of(4, 0, &[trigger(1).build()]);
        assert!(queue.take_turn(NOW).is_some());
        queue.wake(TriggerId(1), Some(NOW));
        assert!(queue.take_turn(NOW).is_none());

        queue.note_claim(TriggerId(1), ScanPosition::default(), None);
        assert!(queue.take_turn(NOW).is_some());
    }

    #[test]
    fn teams_get_equal_workers_however_many_triggers_they_have() {
        let triggers = [trigger(1).build(), trigger(2).build(), trigger(3).build(), trigger(4).team(2).build()];
        assert_eq!(start_all(&mut queue_of(6, 0, &triggers), NOW), [1, 4, 2, 4, 3, 4]);
    }

    #[test]
    fn the_triggers_of_a_team_get_equal_workers() {
        let triggers = [trigger(1).build(), trigger(2).build()];
        assert_eq!(start_all(&mut queue_of(4, 0, &triggers), NOW), [1, 2, 1, 2]);
    }

    #[test]
    fn a_single_worker_goes_round_the_teams_and_then_their_triggers() {
        let mut queue = queue_of(1, 0, &[trigger(1).build(), trigger(2).build(), trigger(3).team(2).build()]);
        for expected in [1, 3, 2, 3, 1, 3] {
            let chosen = start_run(&mut queue, NOW).unwrap();
            assert_eq!(chosen.id.0, expected);
            queue.end_turn(&chosen);
        }
    }

    #[test]
    fn having_fewer_workers_counts_for_more_than_having_waited_longer() {
        for team in [1, 2] {
            let triggers = [trigger(1).build(), trigger(2).team(team).build()];
            let mut queue = queue_of(2, 0, &triggers);
            assert_eq!(start_all(&mut queue, NOW), [1, 2]);
            queue.end_turn(&triggers[1]);
            assert_eq!(start_all(&mut queue, NOW), [2], "team {team}");
        }
    }

    #[test]
    fn the_reserve_is_only_for_triggers_that_have_no_worker() {
        let triggers = [trigger(1).build(), trigger(2).team(2).build()];
        let mut queue = queue_of(2, 4, &triggers[..1]);
        assert_eq!(start_all(&mut queue, NOW), [1, 1]);
        poll(&mut queue, &triggers, Some(NOW));
        assert_eq!(start_all(&mut queue, NOW), [2]);
    }

    #[test]
    fn one_team_leaves_half_of_the_reserve_to_others() {
        let mut triggers: Vec<_> = (1..=5).map(|id| trigger(id).build()).collect();
        let mut queue = queue_of(2, 2, &triggers);
        assert_eq!(start_all(&mut queue, NOW), [1, 2, 3]);

        triggers.extend([trigger(6).team(2).build(), trigger(7).team(3).build()]);
        poll(&mut queue, &triggers, Some(NOW));
        assert_eq!(start_all(&mut queue, NOW), [6]);
    }

    #[test]
    fn a_full_pool_gives_the_dispatcher_no_time_to_wake_at() {
        let mut queue = queue_of(1, 0, &[trigger(1).build(), trigger(2).build()]);
        assert_eq!(start_all(&mut queue, NOW), [1]);
        assert_eq!(queue.next_ready(NOW), None);
    }

    #[test]
    fn outboxes_have_a_larger_pool_of_their_own() {
        let triggers = [trigger(1).build(), trigger(2).source(Source::Outbox).build()];
        let mut queue = queue_of(1, 0, &triggers);
        assert_eq!(start_all(&mut queue, NOW), [1, 2, 2, 2, 2, 2, 2, 2, 2]);
        queue.end_turn(&triggers[1]);
        assert_eq!(start_all(&mut queue, NOW), [2]);
    }

    #[test]
    fn a_trigger_has_no_more_turns_at_once_than_its_concurrency() {
        let triggers = [trigger(1).concurrency(2).build()];
        let mut queue = queue_of(8, 0, &triggers);
        assert_eq!(start_all(&mut queue, NOW), [1, 1]);
        queue.end_turn(&triggers[0]);
        assert_eq!(start_all(&mut queue, NOW), [1]);
    }

    #[test]
    fn a_schedule_gets_turns_for_planning_while_it_runs() {
        let cron = trigger(1).source(Source::Cron).concurrency(1).build();
        assert_eq!(start_all(&mut queue_of(3, 0, &[cron]), NOW), [1, 1, 1]);
    }

    #[test]
    fn a_paused_trigger_gets_no_turn_and_is_still_due_when_resumed() {
        for source in [Source::Timer, Source::Cron] {
            let mut queue = FairQueue::new(1, 0);
            poll(&mut queue, &[trigger(1).source(source.clone()).paused().build()], Some(at(500)));
            assert_eq!(queue.next_ready(NOW), None);
            assert_eq!(start_all(&mut queue, at(500)), NOBODY);

            poll(&mut queue, &[trigger(1).source(source).revision(2).build()], None);
            assert_eq!(start_all(&mut queue, at(500)), [1]);
        }
    }

    #[test]
    fn a_paused_host_gives_no_turn_even_to_an_outbox() {
        let triggers = [trigger(1).build(), trigger(2).source(Source::Outbox).build()];
        assert_eq!(start_all(&mut queue_of(0, 0, &triggers), NOW), NOBODY);
    }

    #[test]
    fn a_failed_claim_delays_its_trigger_whatever_wakes_it() {
        let triggers = [trigger(1).build()];
        let mut queue = queue_of(1, 0, &triggers);
        fail_claim(&mut queue, NOW);
        poll(&mut queue, &triggers, Some(NOW));

        assert_eq!(queue.next_ready(NOW), Some(at(1000)));
        assert_eq!(start_all(&mut queue, at(999)), NOBODY);
        assert_eq!(start_all(&mut queue, at(1000)), [1]);
    }

    #[test]
    fn a_run_delays_its_trigger_only_if_it_waits_for_a_table() {
        let mut queue = queue_of(1, 0, &[trigger(1).build()]);
        run(&mut queue, succeeded(), NOW);
        assert_eq!(queue.next_ready(NOW), Some(NOW));
        run(&mut queue, RunFeedback { waits_for_table: true, ..succeeded() }, NOW);
        assert_eq!(queue.next_ready(NOW), Some(at(100)));
    }

    #[test]
    fn a_run_that_leaves_tasks_unfinished_narrows_the_next_claim() {
        let mut queue = queue_of(1, 0, &[trigger(1).build()]);
        run(&mut queue, RunFeedback { offered: 100, reached: 3, ..succeeded() }, NOW);
        assert_eq!(queue.take_turn(NOW).unwrap().position.window, Some(6));
    }

    #[test]
    fn an_open_breaker_gives_all_triggers_of_its_plugin_one_turn_at_a_time() {
        let mut queue = queue_of(4, 0, &[trigger(1).plugin(7).build(), trigger(2).plugin(7).build()]);
        open_breaker(&mut queue, NOW);
        assert_eq!(queue.next_ready(NOW), Some(at(1000)));
        assert_eq!(start_all(&mut queue, at(999)), NOBODY);
        assert_eq!(start_all(&mut queue, at(1000)), [2]);
    }

    #[test]
    fn an_open_breaker_does_not_hold_up_other_plugins() {
        let triggers = [trigger(1).build(), trigger(2).build()];
        let mut queue = queue_of(2, 0, &triggers[..1]);
        open_breaker(&mut queue, NOW);
        poll(&mut queue, &triggers, Some(NOW));
        assert_eq!(start_all(&mut queue, NOW), [2, 2]);
    }

    #[test]
    fn a_new_revision_starts_without_the_delay_and_the_scan_position() {
        let mut queue = queue_of(1, 0, &[trigger(1).build()]);
        queue.note_deadline(&deadline_due(1));
        fail_claim(&mut queue, NOW);

        poll(&mut queue, &[trigger(1).revision(2).build()], None);
        let state = queue.take_turn(NOW).unwrap();
        assert_eq!(state.trigger.revision, 2);
        assert_eq!(state.position.floor, None);
    }

    #[test]
    fn the_runs_of_an_old_revision_count_towards_the_new_concurrency() {
        let mut queue = queue_of(8, 0, &[trigger(1).concurrency(2).build()]);
        assert_eq!(start_all(&mut queue, NOW), [1, 1]);
        poll(&mut queue, &[trigger(1).concurrency(3).revision(2).build()], None);
        assert_eq!(start_all(&mut queue, NOW), [1]);
    }

    #[test]
    fn a_new_revision_waits_for_the_claim_of_the_old_one() {
        let mut queue = queue_of(4, 0, &[trigger(1).build()]);
        assert!(queue.take_turn(NOW).is_some());
        poll(&mut queue, &[trigger(1).revision(2).build()], Some(NOW));
        assert!(queue.take_turn(NOW).is_none());
    }

    #[test]
    fn rows_that_were_found_for_another_revision_are_ignored() {
        let mut queue = FairQueue::new(1, 0);
        poll(&mut queue, &[trigger(1).revision(2).build()], None);
        queue.note_deadline(&deadline_due(1));
        assert_eq!(queue.next_ready(NOW), None);

        queue.note_deadline(&deadline_due(2));
        assert_eq!(queue.take_turn(NOW).unwrap().position.floor, Some(at(-10)));
    }

    #[test]
    fn a_removed_trigger_is_forgotten_and_its_run_still_frees_the_worker() {
        let triggers = [trigger(1).build(), trigger(2).build()];
        let mut queue = queue_of(1, 0, &triggers);
        assert_eq!(start_all(&mut queue, NOW), [1]);

        poll(&mut queue, &triggers[1..], None);
        assert!(!queue.wake(TriggerId(1), Some(NOW)));
        queue.end_turn(&triggers[0]);
        assert_eq!(start_all(&mut queue, NOW), [2]);
    }

    #[test]
    fn a_clock_set_back_clears_due_times_delays_breakers_and_scan_positions() {
        let mut queue = FairQueue::new(1, 0);
        poll(&mut queue, &[trigger(1).build()], Some(at(HOUR)));
        open_breaker(&mut queue, at(HOUR));
        fail_claim(&mut queue, at(2 * HOUR));
        queue.note_deadline(&DeadlineDue { due: None, ..deadline_due(1) });
        assert!(queue.take_turn(NOW).is_none());

        queue.forget_times(NOW);
        assert_eq!(queue.take_turn(NOW).unwrap().position.floor, None);
    }
}
