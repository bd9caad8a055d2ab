//! Deleting a step at a time: old records, expired keys, and what a removal leaves behind.

use itertools::Itertools;

use super::{
    fixture::{Fixture, NOW, add_plugin, add_queue, add_record, add_trigger, at, new_task, stored_records},
    leases::add_lease,
    state::swap,
    suite::{Case, Result, case_list},
    tokens::new_token,
};
use crate::{
    domain::{
        access::token::Role,
        id::PluginId,
        task::record::Outcome::{Failed, Succeeded},
        trigger::Source,
    },
    store::{
        backlog,
        idempotency::{self, Scope},
        lease, plugin,
        removal::{self, Removed},
        retention::{self, Deletable, STEP},
        setting, state, task, token, trigger,
    },
};

pub fn cases() -> Vec<Case> {
    case_list![
        old_and_surplus_records_are_deleted,
        only_expired_keys_are_deleted,
        a_removed_trigger_leaves_nothing,
        a_removed_plugin_leaves_nothing,
    ]
}

async fn old_and_surplus_records_are_deleted(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let cron = add_trigger(&mut tx, "cron", Source::Cron).await?;
    let mut ids = Vec::new();
    for (outcome, second) in [(Succeeded, 1), (Succeeded, 3), (Failed, 4), (Succeeded, 2), (Succeeded, 5)] {
        ids.push(add_record(&mut tx, &cron, outcome, "", at(second)).await?);
    }
    let successes = (cron.id, Succeeded);
    let failures = (cron.id, Failed);
    let counts = retention::records_after(&mut tx, ids[0]).await?;
    assert_eq!(counts.into_iter().sorted().collect_vec(), [(successes, 3, ids[4]), (failures, 1, ids[2])]);
    assert_eq!(retention::forgotten_until(&mut tx, cron.id).await?, None);

    assert!(retention::surplus(&mut tx, successes, 4).await?.is_none());
    let surplus = retention::surplus(&mut tx, successes, 2).await?.unwrap();
    assert_eq!(retention::step(&mut tx, surplus).await?, 2);
    assert_eq!(retention::forgotten_until(&mut tx, cron.id).await?, Some(at(3)));

    // Neither an earlier success nor a later failure moves what is forgotten.
    assert_eq!(retention::step(&mut tx, Deletable::RecordsBefore(at(5))).await?, 2);
    assert_eq!(retention::forgotten_until(&mut tx, cron.id).await?, Some(at(3)));
    let left = stored_records(&mut tx, cron.id).await?;
    assert_eq!(left.iter().map(|record| record.ended_at).collect_vec(), [at(5)]);
    Ok(())
}

async fn only_expired_keys_are_deleted(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let scope = Scope::Plugin(PluginId(1));
    let numbers = (0..=STEP).map(|number| number.to_string()).collect_vec();
    let expiring = numbers.iter().map(|key| (key.as_str(), None)).collect_vec();
    idempotency::claim(&mut tx, scope, &expiring, Some(at(10)), NOW).await?;
    idempotency::claim(&mut tx, scope, &[("later", None)], Some(at(11)), NOW).await?;
    idempotency::claim(&mut tx, scope, &[("forever", None)], None, NOW).await?;

    for expected in [STEP, 1, 0] {
        assert_eq!(retention::step(&mut tx, Deletable::KeysExpiredBy(at(10))).await?, expected);
    }
    let claims = [("0", None), ("later", None), ("forever", None)];
    assert_eq!(idempotency::claim(&mut tx, scope, &claims, None, NOW).await?, [true, false, false]);
    Ok(())
}

async fn a_removed_trigger_leaves_nothing(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let removed = add_queue(&mut tx, "removed").await?;
    let kept = add_queue(&mut tx, "kept").await?;
    let tasks = vec![new_task("k", NOW); STEP + 10];
    for queue in [&removed, &kept] {
        task::insert(&mut tx, queue.id, &tasks).await?;
        add_record(&mut tx, queue, Succeeded, "k", NOW).await?;
        add_lease(&mut tx, queue.id).await?;
        idempotency::claim(&mut tx, Scope::Event(queue.id), &[("id", None)], None, NOW).await?;
        let intake = new_token(&queue.name, Role::Intake);
        token::create(&mut tx, &intake, &queue.name, Some(queue.owner.team_id), Some(queue.id), NOW).await?;
    }

    trigger::lock(&mut tx, removed.id).await?;
    trigger::close(&mut tx, removed.id).await?;
    trigger::remove(&mut tx, removed.id).await?;
    assert!(trigger::lock(&mut tx, removed.id).await?.is_none());
    assert_eq!(trigger::keep(&mut tx, removed.id).await?, None);

    let unfinished = removal::unfinished(&mut tx).await?;
    assert!(matches!(unfinished[..], [Removed::Trigger(id)] if id == removed.id), "{unfinished:?}");
    assert_eq!(retention::step(&mut tx, Deletable::LeftBy(unfinished[0])).await?, 10);
    assert!(removal::unfinished(&mut tx).await?.is_empty());
    assert_eq!(removal::step(&mut tx, unfinished[0]).await?, 0);

    for (queue, is_kept) in [(&removed, false), (&kept, true)] {
        let is_new = idempotency::claim(&mut tx, Scope::Event(queue.id), &[("id", None)], None, NOW).await?;
        assert_eq!(is_new, [!is_kept]);
        assert_eq!(backlog::stored(&mut tx, &[queue.id]).await? > 0, is_kept);
        assert_eq!(stored_records(&mut tx, queue.id).await?.len(), usize::from(is_kept));
        assert_eq!(lease::list(&mut tx, queue.id, None).await?.len(), usize::from(is_kept));
        assert_eq!(token::by_name(&mut tx, &queue.name).await?.is_some(), is_kept);
    }
    assert!(add_queue(&mut tx, "removed").await?.id > kept.id);
    Ok(())
}

async fn a_removed_plugin_leaves_nothing(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let kept = add_plugin(&mut tx, "kept").await?;
    let removed = add_plugin(&mut tx, "removed").await?;
    for id in [kept.id, removed.id] {
        state::swap(&mut tx, id, vec![swap("key", None, Some("1"))]).await?;
        idempotency::claim(&mut tx, Scope::Plugin(id), &[("key", None)], None, NOW).await?;
        let stored = setting::Stored { plugin: id, name: "url".into(), value: "1".into(), sealed: false };
        setting::set(&mut tx, stored).await?;
    }

    plugin::remove(&mut tx, removed.id).await?;
    assert!(removal::unfinished(&mut tx).await?.is_empty());
    for (owner, is_kept) in [(&removed, false), (&kept, true)] {
        let is_new = idempotency::claim(&mut tx, Scope::Plugin(owner.id), &[("key", None)], None, NOW).await?;
        assert_eq!(is_new, [!is_kept]);
        assert_eq!(state::get(&mut tx, owner.id, &["key".to_owned()]).await?[0].is_some(), is_kept);
        assert_eq!(setting::find(&mut tx, owner.id, "url").await?.is_some(), is_kept);
        assert_eq!(plugin::versions(&mut tx, owner.id).await?.len(), usize::from(is_kept));
        assert_eq!(plugin::find(&mut tx, owner.team_id, &owner.name).await?.is_some(), is_kept);
    }
    assert!(add_plugin(&mut tx, "removed").await?.id > removed.id);
    Ok(())
}
