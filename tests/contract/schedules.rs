//! Schedules' occurrences, a clock that was ahead, and the poll for what is due next.

use itertools::Itertools;

use super::{
    fixture::{
        Fixture, NOW, add_queue, add_trigger, at, dead_task, ids, new_task, stored_records, stored_tasks, task_in,
    },
    leases::add_lease,
    suite::{Case, Result, case_list},
};
use crate::{
    db::Conn,
    domain::{
        id::TriggerId,
        task::{State, Task, record::Outcome},
        time::{Period, Timestamp},
        trigger::Source,
    },
    store::{clock_jump, occurrences, task, timer, trigger, trigger_poll},
};

pub fn cases() -> Vec<Case> {
    case_list![
        only_tasks_without_a_key_are_occurrences,
        occurrences_become_tasks_and_skips,
        what_was_planned_ahead_is_planned_again,
        the_poll_tells_when_each_trigger_is_due,
    ]
}

async fn scheduled_times(tx: &mut Conn, trigger: TriggerId) -> Result<Vec<Timestamp>> {
    Ok(stored_tasks(tx, trigger).await?.iter().map(|task| task.scheduled_at).collect())
}

async fn only_tasks_without_a_key_are_occurrences(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let cron = add_trigger(&mut tx, "cron", Source::Cron).await?.id;
    let mut given = [1, 2, 3, 4].map(|second| Task::new(None, at(second), None));
    given[0].standing.error = Some("try again".into());
    given[3].key = Some("manual".into());
    task::insert(&mut tx, cron, &given).await?;
    let stored = ids(&stored_tasks(&mut tx, cron).await?);

    assert_eq!(task::occurrences(&mut tx, cron, &[]).await?, (2, 1));
    assert_eq!(task::occurrences(&mut tx, cron, &stored[..2]).await?, (1, 0));
    assert_eq!(task::first(&mut tx, cron, None).await?.unwrap().id, Some(stored[0]));
    let between = task::scheduled_between(&mut tx, cron, at(3), at(4)).await?;
    assert_eq!(between.into_iter().sorted().collect_vec(), [at(3), at(4)]);

    assert_eq!(task::remove_occurrences(&mut tx, cron, at(2)).await?, [at(3)]);
    assert_eq!(scheduled_times(&mut tx, cron).await?, [at(1), at(2), at(4)]);
    Ok(())
}

async fn occurrences_become_tasks_and_skips(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let mut rate = add_trigger(&mut tx, "rate", Source::FixedRate).await?;
    rate.overrides.every = Some(Period::seconds(60));
    let schedule = rate.schedule().unwrap();

    let cursor = occurrences::advance(&mut tx, &rate, &schedule, Some(NOW), at(185)).await?;
    assert_eq!(cursor, Some(at(180)));
    assert_eq!(scheduled_times(&mut tx, rate.id).await?, [at(180)]);

    // The occurrence that never started joins the record of the two that were missed before it.
    let cursor = occurrences::advance(&mut tx, &rate, &schedule, cursor, at(245)).await?;
    assert_eq!(trigger::cursor(&mut tx, rate.id).await?, Some(at(240)));
    assert_eq!(scheduled_times(&mut tx, rate.id).await?, [at(240)]);
    let records = stored_records(&mut tx, rate.id).await?;
    let skips = records.iter().map(|record| (record.outcome, record.tasks, record.scheduled_at, record.due_at));
    assert_eq!(skips.collect_vec(), [(Outcome::Skipped, 3, at(60), at(180))]);

    assert!(!occurrences::is_ahead(&mut tx, &rate, cursor, at(245)).await?);
    assert!(occurrences::is_ahead(&mut tx, &rate, None, NOW).await?);
    assert_eq!(occurrences::rewind(&mut tx, &rate, NOW).await?, NOW);
    assert!(stored_tasks(&mut tx, rate.id).await?.is_empty());
    assert_eq!(stored_records(&mut tx, rate.id).await?[0].reason.as_deref(), Some("the clock was ahead"));

    let mut faster = rate.clone();
    faster.overrides.every = Some(Period::seconds(10));
    occurrences::hand_over(&mut tx, &rate, &faster, Some(NOW), at(65)).await?;
    assert_eq!(scheduled_times(&mut tx, rate.id).await?, [at(60)]);
    assert_eq!(trigger::cursor(&mut tx, rate.id).await?, Some(at(65)));
    Ok(())
}

async fn what_was_planned_ahead_is_planned_again(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_trigger(&mut tx, "timer", Source::Timer).await?.id;
    let given = ["planned ahead", "planned in time", "named", "moved"].map(|key| new_task(key, at(10)));
    timer::set(&mut tx, trigger, &given).await?;
    timer::set(&mut tx, trigger, &[new_task("not yet due", at(900))]).await?;
    let mut timers = stored_tasks(&mut tx, trigger).await?;
    for (timer, planned_at) in timers.iter_mut().zip([Some(3600), Some(60), None, Some(3600), Some(3600)]) {
        timer.standing.due_at = Some(at(3630));
        timer.standing.planned_at = planned_at.map(at);
        timer.standing.error = planned_at.map(|_| "try again".into());
    }
    task::update(&mut tx, &timers).await?;
    timer::set(&mut tx, trigger, &[new_task("moved", at(7200))]).await?;

    let mut pages = clock_jump::find(&mut tx, NOW).await?;
    assert_eq!(pages.len(), 1);
    assert_eq!(clock_jump::replan(&mut tx, pages.remove(0), NOW).await?, 2);
    let due_times = stored_tasks(&mut tx, trigger).await?.iter().map(Task::due_at).collect_vec();
    assert_eq!(due_times, [at(30), at(3630), at(3630), at(900), at(7200)]);
    assert!(clock_jump::find(&mut tx, NOW).await?.is_empty());
    Ok(())
}

/// A trigger, its next due time, and whether it has dead or spent tasks.
type Polled = (TriggerId, Option<Timestamp>, bool);

/// Returns the triggers' edition, and those that the poll reports, by id.
async fn poll(tx: &mut Conn, known: &str) -> Result<(String, Vec<Polled>)> {
    let found = trigger_poll::poll(tx, known).await?;
    let triggers = found.triggers.iter().map(|one| (one.id, one.due, one.has_ended_tasks)).sorted().collect();
    Ok((found.fingerprint, triggers))
}

async fn the_poll_tells_when_each_trigger_is_due(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    assert!(poll(&mut tx, "").await?.1.is_empty());

    let queued = add_queue(&mut tx, "queued").await?.id;
    let leased = add_queue(&mut tx, "leased").await?.id;
    let busy = add_trigger(&mut tx, "busy", Source::Cron).await?.id;
    let mut idle = add_trigger(&mut tx, "idle", Source::Cron).await?;
    task::insert(&mut tx, queued, &[task_in(State::Queued, "a"), dead_task("b", "broken")]).await?;
    add_lease(&mut tx, leased).await?;
    task::insert(&mut tx, busy, &[new_task("a", at(9)), new_task("b", at(7))]).await?;

    let expected =
        [(queued, Some(NOW), true), (leased, Some(at(15)), false), (busy, Some(at(7)), false), (idle.id, None, false)];
    let (edition, all) = poll(&mut tx, "").await?;
    assert_eq!(all, expected);
    let (same_edition, without_idle) = poll(&mut tx, &edition).await?;
    assert_eq!(same_edition, edition);
    assert_eq!(without_idle, expected[..3]);

    idle.retired = true;
    trigger::save(&mut tx, &idle).await?;
    let (new_edition, in_use) = poll(&mut tx, &edition).await?;
    assert_ne!(new_edition, edition);
    assert_eq!(in_use, expected[..3]);
    Ok(())
}
