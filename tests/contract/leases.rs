//! Leases, and the fence: a run commits only if it can end its lease.

use itertools::Itertools;

use super::{
    fixture::{Fixture, NOW, add_plugin, add_queue, at, ids, new_task, stored_records, stored_tasks},
    suite::{Case, Result, case_list},
};
use crate::{
    db::Conn,
    domain::{
        id::{LeaseToken, TriggerId},
        task::Task,
        time::Timestamp,
    },
    store::{
        lease::{self, Held, Lease},
        task,
    },
};

pub fn cases() -> Vec<Case> {
    case_list![a_lease_holds_its_tasks, a_lease_ends_once, a_revoked_lease_leaves_its_log]
}

/// Adds a lease that holds no task.
pub async fn add_lease(tx: &mut Conn, trigger: TriggerId) -> Result<LeaseToken> {
    Ok(lease::create(tx, trigger, "host", &Held::default(), NOW..at(15)).await?)
}

fn tokens(leases: &[Lease]) -> Vec<LeaseToken> {
    leases.iter().map(|lease| lease.token).collect()
}

async fn a_lease_holds_its_tasks(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_queue(&mut tx, "queue").await?.id;
    let other = add_queue(&mut tx, "other").await?.id;
    task::insert(&mut tx, trigger, &[new_task("a", NOW), new_task("b", NOW)]).await?;
    let tasks = stored_tasks(&mut tx, trigger).await?;
    let row = new_task("row", at(-7));

    let of_tasks = lease::create(&mut tx, trigger, "one", &Held::of(&tasks[..1]), NOW..at(15)).await?;
    let of_other = add_lease(&mut tx, other).await?;
    let of_row = lease::create(&mut tx, trigger, "two", &Held::of(std::slice::from_ref(&row)), NOW..at(15)).await?;
    assert_eq!(tokens(&lease::all(&mut tx).await?), [of_tasks, of_other, of_row]);
    assert_eq!(tokens(&lease::list(&mut tx, trigger, Some(of_row)).await?), [of_row]);

    assert_eq!(lease::renew(&mut tx, of_tasks, at(30)).await?, Some(true));
    let mut leases = lease::list(&mut tx, trigger, None).await?;
    assert_eq!(tokens(&leases), [of_tasks, of_row]);
    let first = leases.remove(0);
    assert_eq!(first.host, "one");
    assert_eq!(first.taken_at..first.expires_at, NOW..at(30));
    assert_eq!(first.held.ids, ids(&tasks[..1]));
    assert_eq!(first.held.count(), 1);
    assert!(first.held.includes(&tasks[0]));
    assert!(!first.held.includes(&tasks[1]));
    let rows = leases.remove(0).held.rows().collect_vec();
    assert_eq!(rows.iter().map(Task::identity).collect_vec(), [row.identity()]);

    lease::expire_all(&mut tx).await?;
    let expiries = lease::all(&mut tx).await?.iter().map(|lease| lease.expires_at).collect_vec();
    assert_eq!(expiries, [Timestamp::UNIX_EPOCH; 3]);
    Ok(())
}

async fn a_lease_ends_once(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_queue(&mut tx, "queue").await?.id;
    let token = add_lease(&mut tx, trigger).await?;
    tx.commit().await?;

    let mut tx = fixture.begin().await?;
    assert!(lease::end(&mut tx, token).await?);
    assert!(!lease::end(&mut tx, token).await?);
    tx.rollback().await;

    let mut tx = fixture.begin().await?;
    assert!(lease::exists(&mut tx, token).await?);
    assert!(lease::end(&mut tx, token).await?);
    tx.commit().await?;

    let mut tx = fixture.begin().await?;
    assert!(!lease::exists(&mut tx, token).await?);
    assert!(!lease::end(&mut tx, token).await?);
    assert!(!lease::keep(&mut tx, token, &new_task("a", NOW), "").await?);
    assert_eq!(lease::renew(&mut tx, token, at(30)).await?, None);
    assert!(add_lease(&mut tx, trigger).await? > token);
    Ok(())
}

async fn a_revoked_lease_leaves_its_log(fixture: Fixture) -> Result {
    let mut tx = fixture.begin().await?;
    let trigger = add_queue(&mut tx, "queue").await?;
    let other = add_plugin(&mut tx, "other").await?;
    let logged = add_lease(&mut tx, trigger.id).await?;
    let silent = add_lease(&mut tx, trigger.id).await?;
    assert!(lease::keep(&mut tx, logged, &new_task("a", NOW), "half way").await?);
    assert!(lease::keep(&mut tx, silent, &new_task("b", NOW), "").await?);
    // A write that changes no value must still find its lease.
    assert!(lease::keep(&mut tx, silent, &new_task("b", NOW), "").await?);

    lease::revoke(&mut tx, other.id, at(5)).await?;
    let leases = lease::all(&mut tx).await?;
    assert_eq!(tokens(&leases), [logged, silent]);
    assert_eq!(leases[0].held.keys, ["a"]);

    lease::revoke(&mut tx, trigger.owner.plugin_id, at(5)).await?;
    assert!(lease::all(&mut tx).await?.is_empty());
    let records = stored_records(&mut tx, trigger.id).await?;
    assert_eq!(records.len(), 1);
    assert_eq!(records[0].log.as_deref(), Some("half way"));
    assert_eq!(records[0].started_at..records[0].ended_at, NOW..at(5));
    Ok(())
}
