//! Lists tasks and runs, and retries or discards dead tasks.

pub mod history;
pub mod search;

use serde_json::{Value, json};

use super::{
    Error, Result,
    change::{Caller, Change},
    lookup,
};
use crate::{
    db::Conn,
    domain::{
        id::TaskId,
        require,
        task::{
            Standing, State, Task,
            record::{Outcome, Record},
        },
        trigger::Trigger,
    },
    host::Host,
    protocol::{
        run::Run,
        task::{Dead, TaskStatus},
        trigger::TriggerName,
    },
    store,
    store::{run::StoredRecord, task::TaskFilter},
};

/// The most dead tasks that one commit retries or discards.
const AT_ONCE: u32 = 5000;

fn dead_filter<'a>(dead: &'a Dead, trigger: &Trigger) -> Result<TaskFilter<'a>> {
    let key = dead.key.as_deref();
    let error = dead.error.as_deref();
    // An unset variable in a script must not choose every dead task.
    require!(error != Some(""), "`error` is empty, and every error has that: leave it out to choose all");
    let filter = TaskFilter { state: Some(State::Dead), key, error, ..TaskFilter::default() };
    Ok(filter.of(trigger))
}

pub async fn list(
    host: &Host,
    name: &TriggerName,
    filter: TaskFilter<'_>,
    after: TaskId,
    limit: u32,
) -> Result<Vec<TaskStatus>> {
    let trigger = lookup::trigger(host, name).await?;
    let timing = trigger.timing();
    let filter = filter.of(&trigger);
    let tasks = store::task::list(&mut host.db.read().await?, trigger.id, filter, after, limit).await?;
    let status = |task: Task| {
        let Task { id, key, scheduled_at, payload, standing, .. } = task;
        let Standing { state, due_at, attempts, error, .. } = standing;
        let scheduled_at = timing.due(scheduled_at);
        TaskStatus { id: id.map(|id| id.0), key, state, scheduled_at, due_at, attempts, error, payload }
    };
    Ok(tasks.into_iter().map(status).collect())
}

pub async fn runs(
    host: &Host,
    name: &TriggerName,
    outcome: Option<Outcome>,
    before: i64,
    limit: u32,
) -> Result<Vec<Run>> {
    let trigger = lookup::trigger(host, name).await?;
    let records = store::run::list(&mut host.db.read().await?, trigger.id, outcome, before, limit).await?;
    Ok(records.into_iter().map(Run::from).collect())
}

impl From<StoredRecord> for Run {
    fn from(stored: StoredRecord) -> Self {
        let StoredRecord { id, version, record } = stored;
        Self { id, version, record }
    }
}

/// Gives a task that is dead, or waiting for a retry, all of its attempts again.
pub async fn retry(caller: &Caller, name: &TriggerName, id: TaskId) -> Result<()> {
    let (mut change, trigger) = lock(caller, name).await?;
    let task = find_failing(&mut change.tx, &trigger, id).await?;
    store::task::revive(&mut change.tx, std::slice::from_ref(&task), caller.host.db.clock().now()).await?;
    change.note(trigger.owner.team_id, "task.retry", &trigger, json!({"task": id, "key": task.key})).await?;
    change.commit().await
}

/// Gives dead tasks all of their attempts again, and tells how many there were.
pub async fn retry_dead(caller: &Caller, name: &TriggerName, dead: &Dead) -> Result<u64> {
    let mut retried = 0;
    let mut after = TaskId(0);
    while let Some((mut change, trigger, tasks)) = next_dead(caller, name, dead, &mut after).await? {
        store::task::revive(&mut change.tx, &tasks, caller.host.db.clock().now()).await?;
        let detail = json!({"filter": dead, "retried": tasks.len()});
        change.note(trigger.owner.team_id, "task.retry", &trigger, detail).await?;
        change.commit().await?;
        retried += tasks.len() as u64;
    }
    Ok(retried)
}

pub async fn discard(caller: &Caller, name: &TriggerName, id: TaskId) -> Result<()> {
    let (mut change, trigger) = lock(caller, name).await?;
    let task = find_failing(&mut change.tx, &trigger, id).await?;
    let detail = json!({"task": id, "key": task.key});
    cancel(change, &trigger, &[task], detail).await
}

/// Discards dead tasks, and tells how many there were.
pub async fn discard_dead(caller: &Caller, name: &TriggerName, dead: &Dead) -> Result<u64> {
    let mut discarded = 0;
    let mut after = TaskId(0);
    while let Some((change, trigger, tasks)) = next_dead(caller, name, dead, &mut after).await? {
        let detail = json!({"filter": dead, "discarded": tasks.len()});
        cancel(change, &trigger, &tasks, detail).await?;
        discarded += tasks.len() as u64;
    }
    Ok(discarded)
}

/// The page of dead tasks that follows `after`. Each page has a change of its own, so that no lock is held for long.
async fn next_dead<'a>(
    caller: &'a Caller,
    name: &TriggerName,
    dead: &Dead,
    after: &mut TaskId,
) -> Result<Option<(Change<'a>, Trigger, Vec<Task>)>> {
    loop {
        let (mut change, trigger) = lock(caller, name).await?;
        let filter = dead_filter(dead, &trigger)?;
        let mut tasks = store::task::list(&mut change.tx, trigger.id, filter, *after, AT_ONCE).await?;
        let Some(last) = tasks.last().and_then(|task| task.id) else { return Ok(None) };
        *after = last;
        let moved = store::task::lock_and_find_moved(&mut change.tx, &trigger, &tasks).await?;
        tasks.retain(|task| task.id.is_none_or(|id| !moved.contains(&id)));
        if !tasks.is_empty() {
            return Ok(Some((change, trigger, tasks)));
        }
    }
}

async fn cancel(mut change: Change<'_>, trigger: &Trigger, tasks: &[Task], detail: Value) -> Result<()> {
    let reason = format!("discarded by {}", change.actor);
    let record = Record::cancelled(tasks, &trigger.timing(), &reason, change.host.db.clock().now());
    store::run::insert(&mut change.tx, trigger.id, trigger.owner.version, &record).await?;
    let mut changes = store::Changes::new(trigger);
    for task in tasks {
        changes.end(task, true);
    }
    changes.store(&mut change.tx).await?;
    change.note(trigger.owner.team_id, "task.discard", trigger, detail).await?;
    change.commit().await
}

/// Begins a change that holds a trigger's lock.
async fn lock<'a>(caller: &'a Caller, name: &TriggerName) -> Result<(Change<'a>, Trigger)> {
    let trigger = lookup::trigger(&caller.host, name).await?;
    let mut change = caller.change().await?;
    store::trigger::lock(&mut change.tx, trigger.id).await?;
    Ok((change, trigger))
}

/// Finds a task, which must be dead or waiting for a retry.
async fn find_failing(tx: &mut Conn, trigger: &Trigger, id: TaskId) -> Result<Task> {
    let leases = store::lease::list(tx, trigger.id, None).await?;
    let is_leased = leases.iter().any(|lease| lease.held.ids.contains(&id));
    let task = store::task::find(tx, trigger.id, id).await?;
    let task = task.ok_or_else(|| Error::NotFound(format!("trigger `{}` has no task {}", trigger.name, id.0)))?;
    let Standing { state, error, .. } = &task.standing;
    let is_between_attempts = *state == State::Pending && error.is_some() && !is_leased;
    if *state != State::Dead && !is_between_attempts {
        return Err(Error::Conflict(format!("task {} is not dead, nor waiting for a retry", id.0)));
    }
    let moved = store::task::lock_and_find_moved(tx, trigger, std::slice::from_ref(&task)).await?;
    if !moved.is_empty() {
        return Err(Error::Conflict(format!("timer {} is being moved or cancelled", id.0)));
    }
    Ok(task)
}
