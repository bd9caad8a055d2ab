//! Run records, the questions asked of them, and the audit log.

use chrono::TimeDelta;
use itertools::Itertools;
use serde_json::json;

use super::{
    fixture::{
        Fixture, LOOKALIKES, NOW, add_queue, add_record, add_trigger, at, dead_task, default_team, ids, new_record,
        new_task, stored_records, stored_tasks,
    },
    leases::add_lease,
    suite::{Case, Result, case_list},
};
use crate::{
    domain::{
        schedule::{BACKFILL, Skip},
        task::{
            State, Task,
            record::{
                Outcome::{Dead, Failed, Succeeded},
                Record, TaskFailure,
            },
        },
        trigger::Source,
    },
    store::{
        audit::{self, Entry, Selection},
        run::{self, StoredRecord},
        search::{self, SearchTerms},
        stats, task, trigger,
    },
};

pub fn cases() -> Vec<Case> {
    case_list![
        records_are_listed_newest_first,
        consecutive_skips_share_a_record,
        records_are_found_by_key_and_time,
        records_are_summed_in_slices,
        stats_tell_how_a_trigger_is_doing,
        audit_entries_are_listed_newest_first,
    ]
}

fn record_ids(records: &[StoredRecord]) -> Vec<i64> {
    records.iter().map(|record| record.id).collect()
}

/// The record of a run in which the task with this key has died.
fn death_of(key: &str) -> Record {
    let failure = TaskFailure {
        key: Some(key.into()),
        outcome: Dead,
        message: "broken".into(),
        attempts: Some(3),
        payload: None,
    };
    Record { keys: Vec::new(), failures: vec![failure], ..new_record(Dead, key, NOW) }
}

async fn records_are_listed_newest_first(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let queue = add_queue(&mut tx, "queue").await?;
    let other = add_queue(&mut tx, "other").await?;
    let full = Record {
        tasks: 7,
        due_at: at(1),
        started_at: at(2),
        ended_at: at(3),
        reason: Some("why".into()),
        keys: vec!["\"😀\"".into()],
        log: Some("a line\n".into()),
        ..death_of("dead")
    };
    let first = add_record(&mut tx, &queue, Succeeded, "a", at(10)).await?;
    let second = run::insert(&mut tx, queue.id, queue.owner.version, &full).await?;
    let third = add_record(&mut tx, &queue, Succeeded, "b", at(20)).await?;
    add_record(&mut tx, &other, Succeeded, "c", at(10)).await?;

    assert_eq!(record_ids(&run::list(&mut tx, queue.id, None, i64::MAX, 10).await?), [third, second, first]);
    assert_eq!(record_ids(&run::list(&mut tx, queue.id, Some(Succeeded), i64::MAX, 10).await?), [third, first]);
    let page = run::list(&mut tx, queue.id, None, third, 1).await?;
    assert_eq!(record_ids(&page), [second]);
    assert_eq!(page[0].version, queue.owner.version.0);
    assert_eq!(format!("{:?}", page[0].record), format!("{full:?}"));
    assert_eq!(run::succeeded_between(&mut tx, queue.id, NOW, at(10)).await?, [at(10)]);
    Ok(())
}

async fn consecutive_skips_share_a_record(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let cron = add_trigger(&mut tx, "cron", Source::Cron).await?;
    // The occurrence that is waiting at 5 parts the skips before it from those after it.
    task::insert(&mut tx, cron.id, &[Task::new(None, at(5), None)]).await?;
    for (second, reason) in [(1, "missed"), (2, "missed"), (3, "paused"), (4, "paused"), (6, "paused")] {
        let skip = Skip { first: at(second), last: at(second), count: 1, reason };
        run::skip(&mut tx, cron.id, cron.owner.version, &skip, at(10)).await?;
    }

    let records = stored_records(&mut tx, cron.id).await?;
    let spans = records.iter().map(|record| (record.tasks, record.scheduled_at, record.due_at)).collect_vec();
    assert_eq!(spans, [(1, at(6), at(6)), (2, at(3), at(4)), (2, at(1), at(2))]);
    assert_eq!(records[2].reason.as_deref(), Some("missed, through 2030-01-01T00:00:02Z"));
    Ok(())
}

async fn records_are_found_by_key_and_time(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let queue = add_queue(&mut tx, "queue").await?;
    let unsearched = add_queue(&mut tx, "unsearched").await?;
    let cron = add_trigger(&mut tx, "cron", Source::Cron).await?;
    let mut of_keys = Vec::new();
    for key in LOOKALIKES {
        of_keys.push(add_record(&mut tx, &queue, Succeeded, key, NOW).await?);
    }
    let of_death = run::insert(&mut tx, queue.id, queue.owner.version, &death_of("e")).await?;
    add_record(&mut tx, &unsearched, Succeeded, "e", at(60)).await?;
    let of_time = add_record(&mut tx, &cron, Succeeded, "", at(60)).await?;
    add_record(&mut tx, &cron, Succeeded, "e", at(61)).await?;

    let step = search::step_before(&mut tx, i64::MAX).await?.unwrap();
    assert_eq!(step, of_keys[0]..i64::MAX);
    assert_eq!(search::step_before(&mut tx, step.start).await?, None);

    for (key, occurrence, expected) in [
        ("e", None, vec![(queue.id, of_death), (queue.id, of_keys[1])]),
        ("é", Some(at(60)), vec![(cron.id, of_time), (queue.id, of_keys[3])]),
        ("%", None, vec![]),
    ] {
        let terms = SearchTerms { key, by_key: vec![queue.id], occurrence, by_time: vec![cron.id] };
        let found = search::search(&mut tx, &terms, step.clone(), 10).await?;
        let found = found.iter().map(|(trigger, record)| (*trigger, record.id)).collect_vec();
        assert_eq!(found, expected, "{key}");
    }
    Ok(())
}

async fn records_are_summed_in_slices(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let queue = add_queue(&mut tx, "queue").await?;
    for (outcome, second) in [(Dead, -50), (Succeeded, -5), (Succeeded, 1), (Failed, 19)] {
        add_record(&mut tx, &queue, outcome, "k", at(second)).await?;
    }
    let late = Record { started_at: at(4), ended_at: at(9), ..new_record(Succeeded, "k", at(2)) };
    run::insert(&mut tx, queue.id, queue.owner.version, &late).await?;

    let mut sums = search::slices(&mut tx, &queue, NOW, TimeDelta::seconds(10), 4).await?;
    sums.sort_by_key(|sum| sum.index);
    let counts = sums.iter().map(|sum| (sum.index, sum.outcome, sum.records, sum.succeeded)).collect_vec();
    assert_eq!(counts, [(-1, Succeeded, 1, 1), (0, Succeeded, 2, 2), (1, Failed, 1, 0)]);
    assert_eq!(sums[1].first_scheduled, at(1));
    assert_eq!(sums[1].most_late, TimeDelta::seconds(2));
    assert_eq!(sums[1].longest_wait, TimeDelta::seconds(7));
    Ok(())
}

async fn stats_tell_how_a_trigger_is_doing(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let cron = add_trigger(&mut tx, "cron", Source::Cron).await?;
    let edited = add_trigger(&mut tx, "edited", Source::Cron).await?;
    trigger::note_edit(&mut tx, edited.id, at(7)).await?;
    add_record(&mut tx, &cron, Succeeded, "", at(10)).await?;
    let death = add_record(&mut tx, &cron, Dead, "", at(20)).await?;
    let failure = add_record(&mut tx, &cron, Failed, "", at(30)).await?;
    add_lease(&mut tx, cron.id).await?;

    let given = [new_task(BACKFILL, at(1)), new_task(BACKFILL, at(2)), dead_task("a", "one"), dead_task("b", "two")];
    task::insert(&mut tx, cron.id, &given).await?;
    trigger::note_backfill(&mut tx, cron.id).await?;
    let stored = ids(&stored_tasks(&mut tx, cron.id).await?);
    task::remove(&mut tx, &stored[..1]).await?;

    let all_stats = stats::of(&mut tx, &[cron.id, edited.id], at(40)).await?;
    assert_eq!(all_stats[&edited.id].excused_until, at(7));
    let found = &all_stats[&cron.id];
    assert_eq!(found.cursor, Some(NOW));
    assert_eq!(found.excused_until, at(10));
    assert_eq!(found.last_success, Some(at(10)));
    assert_eq!(found.last_death, Some(death));
    assert_eq!(found.failed_run, Some(failure));
    assert_eq!(found.running, 1);
    assert_eq!((found.backfill.left, found.backfill.total), (1, 2));

    let tally = |state: State| found.tallies.iter().find(|tally| tally.state == state).unwrap();
    assert_eq!(tally(State::Pending).first_due, Some(at(2)));
    assert!(!tally(State::Pending).has_other_errors);
    assert_eq!(tally(State::Dead).attempted, 2);
    assert!(tally(State::Dead).has_other_errors);
    Ok(())
}

async fn audit_entries_are_listed_newest_first(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let team = Some(default_team(&mut tx).await?);
    let entries = [(team, "ann", "upload", "1"), (None, "ann", "grant", "2"), (team, "bob", "upload", "3")];
    for (team, actor, action, subject) in entries {
        let detail = json!({"subject": subject});
        let entry =
            Entry { id: 0, at: NOW, actor: actor.into(), action: action.into(), subject: subject.into(), detail };
        audit::add(&mut tx, team, entry).await?;
    }

    let all = || Selection { actor: None, action: None, before: None };
    let newest = audit::list(&mut tx, None, all(), 1).await?;
    assert_eq!(newest.len(), 1);
    assert_eq!(newest[0].at, NOW);
    assert_eq!(newest[0].detail, json!({"subject": "3"}));

    for (team, selection, expected) in [
        (team, all(), vec!["3", "1"]),
        (None, Selection { actor: Some("ann".into()), ..all() }, vec!["2", "1"]),
        (None, Selection { action: Some("grant".into()), ..all() }, vec!["2"]),
        (None, Selection { before: Some(newest[0].id), ..all() }, vec!["2", "1"]),
    ] {
        let found = audit::list(&mut tx, team, selection, 10).await?;
        assert_eq!(found.iter().map(|entry| entry.subject.as_str()).collect_vec(), expected);
    }
    Ok(())
}
