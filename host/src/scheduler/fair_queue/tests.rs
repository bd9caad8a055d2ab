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
