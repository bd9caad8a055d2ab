//! The rows that a deadline watches.

use itertools::Itertools;

use super::{add_rows, compare, create_table, integers, names, texts};
use crate::{
    contract::{
        fixture::{Fixture, NOW, add_trigger, at, item_deadline, keys, new_task},
        suite::{Case, Result, case_list},
    },
    db::Purpose,
    domain::{
        data::{
            filter::Comparator,
            operation::Series,
            value::{Kind, Value},
        },
        trigger::{Source, Trigger},
    },
    store::Changes,
    tables::{DeadlineRows, Schema},
};

pub fn cases() -> Vec<Case> {
    let mut cases = case_list![matching_rows_are_due_once];
    cases.extend(case_list![a_locked_row_is_skipped].into_iter().map(Case::only_if_shared));
    cases
}

/// Commits a deadline on open rows. Those with the keys 2 and 1 are due, in that order, and 4 will be.
async fn add_deadline(fixture: &Fixture) -> Result<(Schema, Trigger)> {
    let schema = create_table(fixture, &[("status", Kind::Text), ("due", Kind::Instant)]).await?;
    let mut times = [0, -20, -30, 60].map(|second| Value::Instant(at(second))).to_vec();
    times.push(Value::Null);
    let rows = vec![
        integers("id", &[1, 2, 3, 4, 5]),
        texts("status", &["open", "open", "closed", "open", "open"]),
        Series { column: "due".into(), values: times },
    ];
    let is_open = compare("status", Comparator::Eq, Value::Text("open".into()));
    let deadline = item_deadline(is_open, names(&["status"]));

    let mut tx = fixture.begin().await?;
    add_rows(&mut tx, &schema, rows).await?;
    let trigger = add_trigger(&mut tx, "deadline", Source::Deadline(deadline)).await?;
    tx.commit().await?;
    Ok((schema, trigger))
}

async fn matching_rows_are_due_once(fixture: Fixture) -> Result {
    let (schema, trigger) = add_deadline(&fixture).await?;
    let rows = DeadlineRows::of(&trigger, &schema, NOW)?.unwrap();
    let mut tx = fixture.begin().await?;

    let due = rows.due(&mut tx, trigger.id, None, &[], 10).await?;
    assert_eq!(keys(&due), ["2", "1"]);
    assert_eq!(due[0].scheduled_at, at(-20));
    assert_eq!(due[0].row, [Value::Text("open".into())]);
    assert_eq!(keys(&rows.due(&mut tx, trigger.id, None, &[], 1).await?), ["2"]);
    assert_eq!(keys(&rows.due(&mut tx, trigger.id, None, &["2"], 10).await?), ["1"]);
    assert_eq!(keys(&rows.due(&mut tx, trigger.id, Some(at(-19)), &[], 10).await?), ["1"]);
    assert_eq!(rows.backlog(&mut tx, trigger.id).await?, (2, Some(at(-20))));
    assert_eq!(rows.next(&mut tx, at(60)).await?, Some(at(60)));
    assert_eq!(rows.next(&mut tx, at(59)).await?, None);
    assert!(rows.unreadable(&mut tx).await?.is_empty());

    let closed = new_task("3", at(-30));
    assert_eq!(keys(&rows.current(&mut tx, &[&due[0], &closed]).await?), ["2"]);
    assert_eq!(keys(&rows.lock(&mut tx, &[&due[0], &closed]).await?), ["2"]);

    // A spent task stands for its row only while the row has the task's time.
    let at_another_time = new_task("1", at(-5));
    let mut changes = Changes::new(&trigger);
    changes.end(&due[0], true);
    changes.end(&at_another_time, true);
    changes.store(&mut tx).await?;
    assert_eq!(keys(&rows.due(&mut tx, trigger.id, None, &[], 10).await?), ["1"]);

    let checks = DeadlineRows::check_due(&mut tx, &[(trigger.id, rows, None)], at(60)).await?;
    assert_eq!(checks[0].due, Some(NOW));
    assert!(!checks[0].schema_changed);
    Ok(())
}

async fn a_locked_row_is_skipped(fixture: Fixture) -> Result {
    let (schema, trigger) = add_deadline(&fixture).await?;
    let rows = DeadlineRows::of(&trigger, &schema, NOW)?.unwrap();
    let mut application = fixture.begin().await?;
    application.script("UPDATE item SET status = 'open' WHERE id = 2").await?;

    let mut run = fixture.db.begin(Purpose::Run).await?;
    let due = rows.due(&mut run, trigger.id, None, &[], 10).await?;
    assert_eq!(keys(&due), ["2", "1"]);
    let locked = rows.lock(&mut run, &due.iter().collect_vec()).await?;
    assert_eq!(keys(&locked), ["1"]);
    Ok(())
}
