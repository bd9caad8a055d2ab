//! Removes triggers without losing a task unasked, whatever is being added to them meanwhile.

use crate::{
    db,
    db::Conn,
    domain::id::TriggerId,
    protocol::removal::Removed,
    service::{Error, Result, retry},
    store,
};

/// Removes triggers whose locks the caller holds. Their tasks go only with `discard_tasks`.
pub async fn remove_triggers(tx: &mut Conn, ids: &[TriggerId], discard_tasks: bool) -> Result<Removed> {
    // A removal that will be refused does not hold up the application's enqueues.
    if !discard_tasks {
        count_tasks(tx, ids, discard_tasks).await?;
    }
    for &id in ids {
        store::trigger::close(tx, id).await?;
    }
    let cancelled = count_tasks(tx, ids, discard_tasks).await?;
    for &id in ids {
        store::trigger::remove(tx, id).await?;
    }
    Ok(Removed { cancelled })
}

/// Counts the tasks that have not ended, and refuses if there are any that may not be discarded.
async fn count_tasks(tx: &mut Conn, ids: &[TriggerId], discard_tasks: bool) -> Result<u64> {
    let count = store::backlog::unended(tx, ids).await?;
    if count > 0 && !discard_tasks {
        let refusal = format!("it has tasks that have not ended, or are dead ({count}): `--discard-tasks` loses them");
        return Err(Error::Conflict(refusal));
    }
    Ok(count)
}

/// Tries a removal again for a while, if a transaction that has added tasks is still open.
pub async fn with_retries<F: Future<Output = Result<Removed>>>(attempt: impl Fn() -> F) -> Result<Removed> {
    match retry::while_locked(attempt).await {
        Err(Error::Database(db::Error::Conflict(_))) => {
            Err(Error::Conflict("a transaction that has added tasks to it is still open: try again later".into()))
        }
        ended => ended,
    }
}
