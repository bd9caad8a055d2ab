//! Installed triggers.

use chrono::TimeDelta;
use itertools::Itertools;

use super::{
    fixture::{Fixture, NOW, PLUGIN, add_plugin, add_queue, add_trigger, at},
    suite::{Case, Result, case_list},
};
use crate::{
    domain::{
        access::token::Role,
        task::event::Pointers,
        trigger::{Source, Trigger},
    },
    store::{plugin, trigger},
};

pub fn cases() -> Vec<Case> {
    case_list![each_change_is_a_new_revision, a_lock_reads_the_cursor_and_the_clock]
}

fn names(triggers: &[Trigger]) -> Vec<&str> {
    triggers.iter().map(|trigger| trigger.name.as_str()).collect_vec()
}

async fn each_change_is_a_new_revision(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let mut queue = add_queue(&mut tx, "queue").await?;
    let cron = add_trigger(&mut tx, "cron", Source::Cron).await?;
    let other = add_plugin(&mut tx, "other").await?;
    assert_eq!(names(&trigger::by_ids(&mut tx, [cron.id]).await?), ["cron"]);
    assert_eq!(names(&trigger::of_plugin(&mut tx, queue.owner.plugin_id).await?), ["queue", "cron"]);
    assert_eq!(names(&trigger::of_team(&mut tx, Some("default")).await?), ["queue", "cron"]);
    assert_eq!(names(&trigger::of_team(&mut tx, None).await?), ["queue", "cron"]);
    assert!(trigger::of_plugin(&mut tx, other.id).await?.is_empty());
    assert!(trigger::of_team(&mut tx, Some("unknown")).await?.is_empty());
    assert!(trigger::find(&mut tx, "default", "other", "queue").await?.is_none());

    queue.declared.source = Source::Queue(Pointers { order_key: Some("/key".into()), id: None });
    queue.overrides.batch = Some(5);
    queue.retired = true;
    queue.old_rows = Some(7);
    trigger::save(&mut tx, &queue).await?;
    let saved = trigger::find(&mut tx, "default", PLUGIN, "queue").await?.unwrap();
    assert_eq!(saved.revision, queue.revision + 1);
    assert_eq!(saved.declared, queue.declared);
    assert_eq!(saved.overrides, queue.overrides);
    assert_eq!(saved.old_rows, Some(7));
    assert!(saved.retired);
    assert!(!saved.owner.disabled);

    let mut owner = add_plugin(&mut tx, PLUGIN).await?;
    owner.disabled_by = Some(Role::Admin);
    plugin::save(&mut tx, &owner).await?;
    plugin::touch(&mut tx, owner.id).await?;
    let touched = trigger::find(&mut tx, "default", PLUGIN, "queue").await?.unwrap();
    assert_eq!(touched.revision, saved.revision + 1);
    assert_eq!(touched.owner.revision, saved.owner.revision + 1);
    assert!(touched.owner.disabled);
    Ok(())
}

async fn a_lock_reads_the_cursor_and_the_clock(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let cron = add_trigger(&mut tx, "cron", Source::Cron).await?;
    assert_eq!(trigger::cursor(&mut tx, cron.id).await?, Some(NOW));

    for (cursor, rest_until) in [(Some(at(1)), Some(at(2))), (None, None)] {
        trigger::set_cursor(&mut tx, cron.id, cursor).await?;
        trigger::rest(&mut tx, cron.id, rest_until).await?;
        let locked = trigger::lock(&mut tx, cron.id).await?.unwrap();
        assert_eq!(locked.revision, cron.revision);
        assert_eq!(locked.cursor, cursor);
        assert_eq!(locked.rest_until, rest_until);
    }

    // The margin allows for a server on another machine, but not for a wrong zone or unit.
    let locked_at = trigger::lock(&mut tx, cron.id).await?.unwrap().database_now;
    let kept_at = trigger::keep(&mut tx, cron.id).await?.unwrap();
    for time in [locked_at, kept_at] {
        assert!((time - chrono::Utc::now()).abs() < TimeDelta::minutes(10), "{time}");
    }
    Ok(())
}
