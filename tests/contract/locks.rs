//! Two transactions at once, on a database that several hosts may use.

use std::collections::HashSet;

use super::{
    fixture::{Fixture, NOW, add_queue, add_trigger, at, ids, keys, new_task, stored_tasks},
    leases::add_lease,
    suite::{Case, Result, case_list},
};
use crate::{
    db::{self, Error, Purpose},
    domain::trigger::Source,
    store::{
        idempotency::{self, Scope},
        lease, task, team, timer, trigger,
    },
};

pub fn cases() -> Vec<Case> {
    let cases = case_list![
        a_locked_lease_is_skipped,
        a_lease_that_is_being_renewed_is_not_lost,
        a_timer_that_is_moving_is_skipped,
        a_run_gives_way_to_a_lock
    ];
    cases.into_iter().map(Case::only_if_shared).collect()
}

async fn a_locked_lease_is_skipped(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_queue(&mut tx, "queue").await?.id;
    let ending = add_lease(&mut tx, trigger).await?;
    let passing = add_lease(&mut tx, trigger).await?;
    tx.commit().await?;

    let task = new_task("a", NOW);
    let mut holder = fixture.begin().await?;
    assert!(lease::end(&mut holder, ending).await?);
    assert!(lease::keep(&mut holder, passing, &task, "").await?);

    let mut rival = fixture.db.begin(Purpose::Claim).await?;
    assert!(!lease::end(&mut rival, ending).await?);
    assert!(!lease::end(&mut rival, passing).await?);
    let mut keeper = fixture.db.begin(Purpose::Run).await?;
    let kept = lease::keep(&mut keeper, ending, &task, "").await;
    assert!(matches!(kept, Ok(false) | Err(Error::Conflict(_))), "{kept:?}");
    keeper.rollback().await;
    assert_eq!(lease::renew(&mut rival, ending, at(30)).await?, Some(false));

    holder.rollback().await;
    assert!(lease::end(&mut rival, ending).await?);
    assert!(lease::end(&mut rival, passing).await?);
    Ok(())
}

/// The checkpoint may give way to the renewal, but must not take its lease for lost.
async fn a_lease_that_is_being_renewed_is_not_lost(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_queue(&mut tx, "queue").await?.id;
    let token = add_lease(&mut tx, trigger).await?;
    tx.commit().await?;

    let mut renewal = fixture.begin().await?;
    assert_eq!(lease::renew(&mut renewal, token, at(30)).await?, Some(true));
    let mut run = fixture.db.begin(Purpose::Run).await?;
    let kept = lease::keep(&mut run, token, &new_task("a", NOW), "").await;
    assert!(matches!(kept, Err(Error::Conflict(_))), "{kept:?}");
    Ok(())
}

async fn a_timer_that_is_moving_is_skipped(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_trigger(&mut tx, "timer", Source::Timer).await?;
    timer::set(&mut tx, trigger.id, &[new_task("moving", at(-2)), new_task("still", at(-1))]).await?;
    let timers = stored_tasks(&mut tx, trigger.id).await?;
    tx.commit().await?;

    let mut mover = fixture.begin().await?;
    timer::set(&mut mover, trigger.id, &[new_task("moving", NOW)]).await?;

    let mut claim = fixture.db.begin(Purpose::Claim).await?;
    let due = task::due(&mut claim, &trigger, (&[], &[]), None, NOW, 10).await?.rows;
    assert_eq!(keys(&due), ["still"]);
    assert_eq!(task::lock_and_find_moved(&mut claim, &trigger, &timers).await?, HashSet::from([ids(&timers)[0]]));

    mover.commit().await?;
    let due = task::due(&mut claim, &trigger, (&[], &[]), None, NOW, 10).await?.rows;
    assert_eq!(keys(&due), ["still", "moving"]);
    Ok(())
}

async fn a_run_gives_way_to_a_lock(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let locked = add_queue(&mut tx, "locked").await?;
    let kept = add_queue(&mut tx, "kept").await?;
    tx.commit().await?;

    let scope = Scope::Plugin(locked.owner.plugin_id);
    let mut holder = fixture.begin().await?;
    trigger::lock(&mut holder, locked.id).await?;
    trigger::keep(&mut holder, kept.id).await?;
    team::lock(&mut holder, locked.owner.team_id).await?;
    idempotency::claim(&mut holder, scope, &[("key", None)], None, NOW).await?;

    let db = &fixture.db;
    assert_conflict(trigger::lock(&mut db.begin(Purpose::Run).await?, locked.id).await);
    assert_conflict(trigger::close(&mut db.begin(Purpose::Run).await?, kept.id).await);
    assert_conflict(team::lock(&mut db.begin(Purpose::Run).await?, locked.owner.team_id).await);
    assert_conflict(idempotency::claim(&mut db.begin(Purpose::Run).await?, scope, &[("key", None)], None, NOW).await);

    // Intake waits neither for a claim nor for other intake.
    let mut intake = db.begin(Purpose::Intake).await?;
    assert!(trigger::keep(&mut intake, locked.id).await?.is_some());
    assert!(trigger::keep(&mut intake, kept.id).await?.is_some());
    Ok(())
}

#[track_caller]
fn assert_conflict<T: std::fmt::Debug>(result: db::Result<T>) {
    assert!(matches!(result, Err(Error::Conflict(_))), "{result:?}");
}
