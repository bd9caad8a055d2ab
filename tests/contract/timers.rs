//! Timers that are moved and cancelled, by the host and through the view.

use std::collections::HashSet;

use super::{
    fixture::{
        Fixture, LOOKALIKES, NOW, PLUGIN, add_trigger, at, dead_task, ids, keys, new_task, stored_records, stored_tasks,
    },
    suite::{Case, Result, case_list},
};
use crate::{
    db::sql,
    domain::{
        task::{Standing, State, Task, record::Outcome},
        trigger::Source,
    },
    store::{
        checkpoint::{self, Place},
        task, timer,
    },
};

pub fn cases() -> Vec<Case> {
    case_list![a_moved_timer_starts_afresh, a_cancelled_timer_goes_on_record]
}

async fn a_moved_timer_starts_afresh(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_trigger(&mut tx, "timer", Source::Timer).await?;
    timer::set(&mut tx, trigger.id, &LOOKALIKES.map(|key| new_task(key, at(10)))).await?;
    let mut before = stored_tasks(&mut tx, trigger.id).await?;
    assert_eq!(keys(&before), LOOKALIKES);
    assert!(task::lock_and_find_moved(&mut tx, &trigger, &before).await?.is_empty());

    let old_id = ids(&before)[1];
    before[1].standing = dead_task("e", "broken").standing;
    task::update(&mut tx, &before).await?;
    checkpoint::write(&mut tx, Place::Task(old_id), Some("half way")).await?;
    timer::set(&mut tx, trigger.id, &[Task::new(Some("e".into()), at(20), Some("2".into()))]).await?;

    let after = stored_tasks(&mut tx, trigger.id).await?;
    assert_eq!(keys(&after), ["E", "e ", "é", "e"]);
    let moved = &after[3];
    assert_eq!(moved.scheduled_at, at(20));
    assert_eq!(moved.payload.as_deref(), Some("2"));
    assert_eq!(moved.standing, Standing::new(State::Pending, Some(at(20))));
    assert_eq!(checkpoint::read(&mut tx, Place::Task(moved.id.unwrap())).await?, None);

    assert_eq!(task::lock_and_find_moved(&mut tx, &trigger, &before).await?, HashSet::from([old_id]));
    assert_eq!(task::save(&mut tx, &trigger, &before[1]).await?, None);
    Ok(())
}

async fn a_cancelled_timer_goes_on_record(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_trigger(&mut tx, "timer", Source::Timer).await?;
    let other = add_trigger(&mut tx, "other", Source::Timer).await?;
    let timers = LOOKALIKES.map(|key| new_task(key, at(10)));
    timer::set(&mut tx, trigger.id, &timers).await?;
    timer::set(&mut tx, other.id, &timers).await?;

    let version = trigger.owner.version;
    assert_eq!(timer::cancel(&mut tx, trigger.id, version, vec!["e", "unknown"], NOW).await?, 1);
    assert_eq!(timer::cancel(&mut tx, trigger.id, version, vec!["e"], NOW).await?, 0);
    tx.execute(sql!(fixture.dialect.cancel_timer, plugin = PLUGIN, name = "timer", key = "E")).await?;
    assert_eq!(keys(&stored_tasks(&mut tx, trigger.id).await?), ["e ", "é"]);
    assert_eq!(keys(&stored_tasks(&mut tx, other.id).await?), LOOKALIKES);

    let records = stored_records(&mut tx, trigger.id).await?;
    assert_eq!(records.len(), 2);
    for (record, key) in records.iter().zip(["E", "e"]) {
        assert_eq!(record.outcome, Outcome::Cancelled);
        assert_eq!(record.keys, [key]);
        assert_eq!(record.scheduled_at, at(10));
        assert_eq!(record.reason.as_deref(), Some("the timer was cancelled"));
    }
    Ok(())
}
