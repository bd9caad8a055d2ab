//! Events that are ordered by key: delayed, withheld and released.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    fixture::{Fixture, LOOKALIKES, NOW, add_queue, at, dead_task, ids, keys, new_task, states, stored_tasks, task_in},
    suite::{Case, Result, case_list},
};
use crate::{
    domain::{
        task::{
            State::{Dead, Delayed, Pending, Queued, Withheld},
            event::{Event, IDS_KEPT},
        },
        time::Timestamp,
        trigger::settings::OnDead,
    },
    store::{
        queue::{self, Barrier},
        task,
    },
};

pub fn cases() -> Vec<Case> {
    case_list![repeats_are_dropped_for_a_time, delayed_events_join_their_key_in_order, a_failed_event_blocks_its_key]
}

async fn repeats_are_dropped_for_a_time(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_queue(&mut tx, "queue").await?.id;
    let event = |key: &str, id: Option<&str>| Event::new(Some(key.into()), id.map(Into::into), "{}".into(), NOW, NOW);
    let first = event("first", Some("1"));
    let repeat = event("repeat", Some("1"));
    let nameless = event("nameless", None);

    let is_new = queue::enqueue(&mut tx, trigger, &[&nameless, &first, &repeat, &nameless], NOW).await?;
    assert_eq!(is_new, [true, true, false, true]);
    assert_eq!(queue::enqueue(&mut tx, trigger, &[&repeat], at(-1) + IDS_KEPT).await?, [false]);
    assert_eq!(queue::enqueue(&mut tx, trigger, &[&repeat], NOW + IDS_KEPT).await?, [true]);

    assert_eq!(keys(&stored_tasks(&mut tx, trigger).await?), ["nameless", "first", "nameless", "repeat"]);
    assert_eq!(queue::depth(&mut tx, trigger, 100).await?, 4);
    assert_eq!(queue::depth(&mut tx, trigger, 3).await?, 3);
    Ok(())
}

async fn delayed_events_join_their_key_in_order(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_queue(&mut tx, "queue").await?.id;
    // Each payload says where the event should end up in the order of ids.
    let events: [(&str, &str, Timestamp, Timestamp); 6] = [
        ("k", "1", at(900), NOW),
        ("k", "5", at(20), NOW),
        ("k", "4", at(10), NOW),
        ("k", "2", NOW, NOW),
        ("k", "6", at(30), at(30)),
        ("K", "3", at(30), at(30)),
    ];
    for (key, payload, due_at, now) in events {
        let event = Event::new(Some(key.into()), None, payload.into(), due_at, now);
        queue::enqueue(&mut tx, trigger, &[&event], now).await?;
    }
    let before = stored_tasks(&mut tx, trigger).await?;
    assert_eq!(states(&before), [Delayed, Delayed, Delayed, Queued, Delayed, Queued]);

    let has_more = queue::promote(&mut tx, trigger, at(30)).await?;
    assert!(!has_more);
    let after = stored_tasks(&mut tx, trigger).await?;
    let payloads = after.iter().filter_map(|task| task.payload.as_deref()).collect_vec();
    assert_eq!(payloads, ["1", "2", "3", "4", "5", "6"]);
    assert_eq!(states(&after), [Delayed, Queued, Queued, Queued, Queued, Queued]);
    assert_eq!(after[3].scheduled_at, at(10));
    Ok(())
}

async fn a_failed_event_blocks_its_key(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_queue(&mut tx, "queue").await?.id;
    let [retrying, dead, free, untouched] = LOOKALIKES;
    let given = [
        new_task(retrying, at(5)),
        dead_task(dead, "broken"),
        task_in(Queued, retrying),
        task_in(Queued, dead),
        task_in(Queued, free),
        task_in(Queued, free),
        task_in(Queued, untouched),
    ];
    task::insert(&mut tx, trigger, &given).await?;
    let stored = ids(&stored_tasks(&mut tx, trigger).await?);
    queue::withhold(&mut tx, &stored[2..6]).await?;

    let mut expected = HashMap::from([
        (retrying.to_owned(), Barrier::Blocked),
        (dead.to_owned(), Barrier::Blocked),
        (free.to_owned(), Barrier::WithheldFrom(stored[4])),
    ]);
    assert_eq!(queue::barriers(&mut tx, trigger, &LOOKALIKES, OnDead::Hold).await?, expected);
    expected.insert(dead.to_owned(), Barrier::WithheldFrom(stored[3]));
    assert_eq!(queue::barriers(&mut tx, trigger, &LOOKALIKES, OnDead::Continue).await?, expected);

    queue::release(&mut tx, trigger, &[free]).await?;
    let released = stored_tasks(&mut tx, trigger).await?;
    assert_eq!(states(&released), [Pending, Dead, Withheld, Withheld, Queued, Queued, Queued]);

    queue::release_behind_dead(&mut tx, trigger).await?;
    let released = stored_tasks(&mut tx, trigger).await?;
    assert_eq!(states(&released), [Pending, Dead, Withheld, Queued, Queued, Queued, Queued]);
    assert_eq!(ids(&released), stored);
    Ok(())
}
