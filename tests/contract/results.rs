//! What a run writes about its tasks: results and checkpoints.

use super::{
    fixture::{
        Fixture, NOW, add_queue, add_trigger, at, ids, item_deadline, keys, new_task, states, stored_records,
        stored_tasks, task_in,
    },
    suite::{Case, Result, case_list},
};
use crate::{
    db::Conn,
    domain::{
        data::filter::Filter,
        task::{
            State, Task,
            decision::{Ending, Failure, FailureKind},
            record::Outcome,
        },
        trigger::{Source, Trigger},
    },
    store::{
        checkpoint::{self, Place},
        queue,
        results::{self, RunNotes, WrittenResults},
        task, timer,
    },
};

pub fn cases() -> Vec<Case> {
    case_list![
        results_end_keep_and_release_events,
        a_moved_timer_is_lost_to_its_run,
        a_row_that_still_matches_is_kept_as_spent,
        checkpoints_are_kept_with_the_task_or_the_trigger,
    ]
}

/// Writes the results of a run, after which the rows of all of its tasks still match.
async fn write(tx: &mut Conn, trigger: &Trigger, tasks: &[Task], endings: Vec<Ending>) -> Result<WrittenResults> {
    let notes = RunNotes { started_at: NOW, reason: None, log: Some("a line".into()) };
    Ok(results::write(tx, trigger, tasks, endings, tasks, notes, at(1)).await?)
}

async fn results_end_keep_and_release_events(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_queue(&mut tx, "queue").await?;
    let given = ["retried", "done", "failed", "retried"].map(|key| task_in(State::Queued, key));
    task::insert(&mut tx, trigger.id, &given).await?;
    let tasks = stored_tasks(&mut tx, trigger.id).await?;

    let retry = Ending::Failed(Failure::retry("try again"));
    let permanent = Ending::Failed(Failure::new(FailureKind::Permanent, "never"));
    write(&mut tx, &trigger, &tasks[..3], vec![retry, Ending::Done, permanent]).await?;
    let left = stored_tasks(&mut tx, trigger.id).await?;
    assert_eq!(keys(&left), ["retried", "retried"]);
    assert_eq!(states(&left), [State::Pending, State::Queued]);
    assert_eq!(left[0].standing.attempts, 1);
    assert_eq!(left[0].standing.error.as_deref(), Some("try again"));

    let record = stored_records(&mut tx, trigger.id).await?.remove(0);
    assert_eq!(record.outcome, Outcome::Failed);
    assert_eq!(record.keys, ["done"]);
    assert_eq!(record.failures.len(), 2);
    assert_eq!(record.log.as_deref(), Some("a line"));

    queue::withhold(&mut tx, &ids(&left[1..])).await?;
    write(&mut tx, &trigger, &left[..1], vec![Ending::Done]).await?;
    assert_eq!(states(&stored_tasks(&mut tx, trigger.id).await?), [State::Queued]);
    Ok(())
}

async fn a_moved_timer_is_lost_to_its_run(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_trigger(&mut tx, "timer", Source::Timer).await?;
    timer::set(&mut tx, trigger.id, &[new_task("k", NOW)]).await?;
    let old = stored_tasks(&mut tx, trigger.id).await?;
    timer::set(&mut tx, trigger.id, &[new_task("k", NOW)]).await?;

    assert!(write(&mut tx, &trigger, &old, vec![Ending::Done]).await?.has_lost_timer);
    let moved = stored_tasks(&mut tx, trigger.id).await?;
    assert_eq!(keys(&moved), ["k"]);
    assert!(!write(&mut tx, &trigger, &moved, vec![Ending::Done]).await?.has_lost_timer);
    assert!(stored_tasks(&mut tx, trigger.id).await?.is_empty());
    Ok(())
}

async fn a_row_that_still_matches_is_kept_as_spent(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let deadline = item_deadline(Filter::All(Vec::new()), Vec::new());
    let trigger = add_trigger(&mut tx, "deadline", Source::Deadline(deadline)).await?;
    let rows = [new_task("done", NOW), new_task("retried", NOW)];
    write(&mut tx, &trigger, &rows, vec![Ending::Done, Ending::Failed(Failure::retry("try again"))]).await?;
    let stored = stored_tasks(&mut tx, trigger.id).await?;
    assert_eq!(states(&stored), [State::Spent, State::Pending]);

    results::cancel_unmatched(&mut tx, &trigger, &stored, at(2)).await?;
    assert!(stored_tasks(&mut tx, trigger.id).await?.is_empty());
    let record = stored_records(&mut tx, trigger.id).await?.remove(0);
    assert_eq!(record.outcome, Outcome::Cancelled);
    assert_eq!(record.keys, ["retried"]);
    Ok(())
}

async fn checkpoints_are_kept_with_the_task_or_the_trigger(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_trigger(&mut tx, "rate", Source::FixedRate).await?;
    task::insert(&mut tx, trigger.id, &[Task::new(None, NOW, None), new_task("manual", NOW)]).await?;
    let tasks = stored_tasks(&mut tx, trigger.id).await?;
    let of_tick = Place::of(&trigger, &tasks[0]).unwrap();
    let of_task = Place::of(&trigger, &tasks[1]).unwrap();

    for place in [of_tick, of_task] {
        assert_eq!(checkpoint::read(&mut tx, place).await?, None);
        for cursor in [Some("e"), None, Some("e"), Some("E"), Some("E ")] {
            checkpoint::write(&mut tx, place, cursor).await?;
            assert_eq!(checkpoint::read(&mut tx, place).await?.as_deref(), cursor, "{place:?}");
        }
    }

    task::remove(&mut tx, &ids(&tasks)).await?;
    assert_eq!(checkpoint::read(&mut tx, of_tick).await?.as_deref(), Some("E "));
    assert_eq!(checkpoint::read(&mut tx, of_task).await?, None);
    Ok(())
}
