//! Stored tasks of any kind of trigger.

use chrono::TimeDelta;
use itertools::Itertools;

use super::{
    fixture::{
        Fixture, LOOKALIKES, NOW, add_queue, add_trigger, at, dead_task, ids, keys, new_task, stored_tasks, task_in,
    },
    suite::{Case, Result, case_list},
};
use crate::{
    domain::{
        id::TaskId,
        task::{Standing, State, Task},
        trigger::Source,
    },
    store::task::{self, TaskFilter},
};

pub fn cases() -> Vec<Case> {
    case_list![
        ids_rise_in_order_and_are_never_reused,
        a_task_is_read_as_it_was_written,
        lookalike_keys_stay_apart,
        the_longest_due_come_first,
        filters_choose_tasks,
    ]
}

async fn ids_rise_in_order_and_are_never_reused(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let queue = add_queue(&mut tx, "queue").await?;
    let given = (0..300).rev().map(|number| new_task(&number.to_string(), at(number))).collect_vec();
    task::insert(&mut tx, queue.id, &given).await?;
    let stored = stored_tasks(&mut tx, queue.id).await?;
    assert_eq!(keys(&stored), keys(&given));

    let old_ids = ids(&stored);
    let picked = task::by_ids(&mut tx, &[old_ids[2], old_ids[0]]).await?;
    assert_eq!(keys(&picked), ["299", "297"]);

    task::remove(&mut tx, &old_ids).await?;
    assert!(task::by_ids(&mut tx, &old_ids).await?.is_empty());
    tx.commit().await?;

    let mut tx = fixture.begin().await?;
    let new_id = task::save(&mut tx, &queue, &new_task("new", NOW)).await?;
    assert!(new_id > old_ids.last().copied());
    Ok(())
}

async fn a_task_is_read_as_it_was_written(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let queue = add_queue(&mut tx, "queue").await?;
    let other = add_queue(&mut tx, "other").await?;
    let standing = Standing {
        state: State::Pending,
        due_at: Some(at(2)),
        planned_at: Some(at(1)),
        attempts: 3,
        setbacks: 4,
        batch_limit: Some(5),
        error: Some("it's \"broken\"".into()),
    };
    let payload = r#"{"b": 1.50,  "a": "😀\\"}"#.to_owned();
    let plain = Task::new(Some("007".into()), NOW + TimeDelta::microseconds(1), Some(payload));
    let given = Task { standing, trace: Some("00-trace".into()), ..plain };

    let id = task::save(&mut tx, &queue, &given).await?.unwrap();
    let mut found = task::find(&mut tx, queue.id, id).await?.unwrap();
    assert_eq!(found.identity(), given.identity());
    assert_eq!(found.payload, given.payload);
    assert_eq!(found.trace, given.trace);
    assert_eq!(found.standing, given.standing);
    assert!(task::find(&mut tx, other.id, id).await?.is_none());

    found.standing = dead_task("007", "gone").standing;
    assert_eq!(task::save(&mut tx, &queue, &found).await?, Some(id));
    let dead = stored_tasks(&mut tx, queue.id).await?;
    assert_eq!(dead[0].standing, found.standing);

    task::revive(&mut tx, &dead, at(9)).await?;
    let revived = stored_tasks(&mut tx, queue.id).await?;
    let fresh = Standing::new(State::Pending, Some(at(9)));
    assert_eq!(revived[0].standing, Standing { planned_at: Some(at(9)), error: Some("gone".into()), ..fresh });
    Ok(())
}

async fn lookalike_keys_stay_apart(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let queue = add_queue(&mut tx, "queue").await?;
    let given = LOOKALIKES.into_iter().rev().map(|key| new_task(key, NOW)).collect_vec();
    task::insert(&mut tx, queue.id, &given).await?;

    let all = task::after_key(&mut tx, queue.id, State::Pending, "", 10).await?;
    assert_eq!(keys(&all.rows), LOOKALIKES);
    let next = task::after_key(&mut tx, queue.id, State::Pending, "e", 1).await?;
    assert_eq!(keys(&next.rows), ["e "]);

    for key in LOOKALIKES {
        let first = task::first(&mut tx, queue.id, Some(key)).await?.unwrap();
        assert_eq!(first.key.as_deref(), Some(key));
        let others = task::due(&mut tx, &queue, (&[], &[key]), None, NOW, 10).await?.rows;
        assert_eq!(others.len(), LOOKALIKES.len() - 1);
        assert!(!keys(&others).contains(&key));
    }
    Ok(())
}

async fn the_longest_due_come_first(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let queue = add_queue(&mut tx, "queue").await?;
    let delayed = Task { standing: Standing::new(State::Delayed, Some(at(-9))), ..new_task("delayed", at(-9)) };
    let given = [
        new_task("now", NOW),
        new_task("early", at(-5)),
        Task::new(None, at(-5), None),
        new_task("later", at(5)),
        task_in(State::Queued, "queued"),
        delayed,
    ];
    task::insert(&mut tx, queue.id, &given).await?;

    let due = task::due(&mut tx, &queue, (&[], &[]), None, NOW, 10).await?.rows;
    assert_eq!(keys(&due), ["early", "", "now"]);
    let early = ids(&due)[0];
    let next = task::due(&mut tx, &queue, (&[], &[]), Some((at(-5), early)), NOW, 1).await?.rows;
    assert_eq!(keys(&next), [""]);
    let unleased = task::due(&mut tx, &queue, (&[early], &["now"]), None, NOW, 10).await?.rows;
    assert_eq!(keys(&unleased), [""]);
    let unleased = task::due(&mut tx, &queue, (&[early], &["now"]), Some((at(-60), early)), NOW, 10).await?.rows;
    assert_eq!(keys(&unleased), [""]);

    assert_eq!(task::next_due(&mut tx, queue.id, NOW).await?, Some(at(5)));
    assert_eq!(task::next_due(&mut tx, queue.id, at(5)).await?, None);
    Ok(())
}

async fn filters_choose_tasks(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let cron = add_trigger(&mut tx, "cron", Source::Cron).await?;
    let within_a_second = at(60) + TimeDelta::milliseconds(999);
    let given = [new_task("a", within_a_second), dead_task("b", "100% Full"), dead_task("c", "100 times full")];
    task::insert(&mut tx, cron.id, &given).await?;

    let all = TaskFilter::default();
    for (filter, expected) in [
        (TaskFilter { state: Some(State::Dead), ..all }, vec!["b", "c"]),
        (TaskFilter { key: Some("b"), ..all }, vec!["b"]),
        (TaskFilter { key: Some("B"), ..all }, vec![]),
        (TaskFilter { error: Some("100%"), ..all }, vec!["b"]),
        (TaskFilter { error: Some("full"), ..all }, vec!["c"]),
        (TaskFilter { key: Some("2030-01-01T00:01:00Z"), ..all }.of(&cron), vec!["a"]),
    ] {
        let found = task::list(&mut tx, cron.id, filter, TaskId(0), 10).await?;
        assert_eq!(keys(&found), expected, "{filter:?}");
    }

    let first = ids(&stored_tasks(&mut tx, cron.id).await?)[0];
    let next = task::list(&mut tx, cron.id, all, first, 1).await?;
    assert_eq!(keys(&next), ["b"]);
    Ok(())
}
