//! Lists tasks and runs, and retries or discards dead tasks.

pub mod history;
pub mod search;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use super::{
    Error, Result,
    change::{Caller, Change},
    triggers,
    triggers::TriggerName,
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
        time::Timestamp,
        trigger::Trigger,
    },
    host::Host,
    store,
    store::{run::StoredRecord, task::TaskFilter},
};

/// The most dead tasks that one commit retries or discards.
const AT_ONCE: u32 = 5000;

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct TaskStatus {
    pub id: Option<i64>,
    pub key: Option<String>,
    pub state: State,
    #[schema(value_type = String, format = DateTime)]
    pub scheduled_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub due_at: Option<Timestamp>,
    /// Attempts used up.
    pub attempts: u32,
    /// Why it last failed.
    pub error: Option<String>,
    /// Its JSON, as it was sent.
    pub payload: Option<String>,
}

/// Some of a trigger's dead tasks. What is left out chooses all.
#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Dead {
    pub key: Option<String>,
    /// A part of the error's text. Case counts.
    pub error: Option<String>,
}

impl Dead {
    fn filter(&self, trigger: &Trigger) -> Result<TaskFilter<'_>> {
        // An unset variable in a script must not choose them all.
        require!(
            self.error.as_deref() != Some(""),
            "`error` is empty, and every error has that: leave it out to choose all"
        );
        let (key, error) = (self.key.as_deref(), self.error.as_deref());
        Ok(TaskFilter { state: Some(State::Dead), key, error, ..TaskFilter::default() }.of(trigger))
    }
}

pub async fn list(
    host: &Host,
    name: &TriggerName,
    filter: TaskFilter<'_>,
    after: TaskId,
    limit: u32,
) -> Result<Vec<TaskStatus>> {
    let trigger = triggers::find(host, name).await?;
    let (timing, tasks) = (
        trigger.timing(),
        store::task::list(&mut host.db.read().await?, trigger.id, filter.of(&trigger), after, limit).await?,
    );
    let status = |Task { id, key, scheduled_at, payload, standing, .. }| {
        let (Standing { state, due_at, attempts, error, .. }, scheduled_at) = (standing, timing.due(scheduled_at));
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
) -> Result<Vec<StoredRecord>> {
    let trigger = triggers::find(host, name).await?;
    Ok(store::run::list(&mut host.db.read().await?, trigger.id, outcome, before, limit).await?)
}

/// Gives a task that is dead, or waiting for a retry, all of its attempts again.
pub async fn retry(caller: &Caller, name: &TriggerName, id: TaskId) -> Result<()> {
    let (mut change, trigger) = lock(caller, name).await?;
    let task = find_failing(&mut change.tx, &trigger, id).await?;
    store::task::revive(&mut change.tx, std::slice::from_ref(&task), caller.host.db.clock().now()).await?;
    change.note(trigger.owner.team_id, "task.retry", &trigger, json!({"task": id, "key": task.key})).await?;
    change.commit().await
}

/// Tells how many there were.
pub async fn retry_dead(caller: &Caller, name: &TriggerName, dead: &Dead) -> Result<u64> {
    let (mut retried, mut after) = (0, TaskId(0));
    while let Some((mut change, trigger, tasks)) = next_dead(caller, name, dead, &mut after).await? {
        store::task::revive(&mut change.tx, &tasks, caller.host.db.clock().now()).await?;
        change
            .note(trigger.owner.team_id, "task.retry", &trigger, json!({"filter": dead, "retried": tasks.len()}))
            .await?;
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

/// Tells how many there were.
pub async fn discard_dead(caller: &Caller, name: &TriggerName, dead: &Dead) -> Result<u64> {
    let (mut discarded, mut after) = (0, TaskId(0));
    while let Some((change, trigger, tasks)) = next_dead(caller, name, dead, &mut after).await? {
        cancel(change, &trigger, &tasks, json!({"filter": dead, "discarded": tasks.len()})).await?;
        discarded += tasks.len() as u64;
    }
    Ok(discarded)
}

/// The page of dead tasks that follows `after`. Each has a change of its own, so that no lock is held for long.
async fn next_dead<'a>(
    caller: &'a Caller,
    name: &TriggerName,
    dead: &Dead,
    after: &mut TaskId,
) -> Result<Option<(Change<'a>, Trigger, Vec<Task>)>> {
    loop {
        let (mut change, trigger) = lock(caller, name).await?;
        let mut tasks = store::task::list(&mut change.tx, trigger.id, dead.filter(&trigger)?, *after, AT_ONCE).await?;
        let Some(last) = tasks.last().and_then(|task| task.id) else { return Ok(None) };
        *after = last;
        let out_of_reach = store::task::out_of_reach(&mut change.tx, &trigger, &tasks).await?;
        tasks.retain(|task| task.id.is_none_or(|id| !out_of_reach.contains(&id)));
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
    tasks.iter().for_each(|task| changes.end(task, true));
    changes.store(&mut change.tx).await?;
    change.note(trigger.owner.team_id, "task.discard", trigger, detail).await?;
    change.commit().await
}

async fn lock<'a>(caller: &'a Caller, name: &TriggerName) -> Result<(Change<'a>, Trigger)> {
    let trigger = triggers::find(&caller.host, name).await?;
    let mut change = caller.change().await?;
    store::trigger::lock(&mut change.tx, trigger.id).await?;
    Ok((change, trigger))
}

async fn find_failing(tx: &mut Conn, trigger: &Trigger, id: TaskId) -> Result<Task> {
    let is_leased = store::lease::list(tx, trigger.id, None).await?.iter().any(|lease| lease.held.ids.contains(&id));
    let task = store::task::find(tx, trigger.id, id).await?;
    let task = task.ok_or_else(|| Error::NotFound(format!("trigger `{}` has no task {}", trigger.name, id.0)))?;
    let Standing { state, error, .. } = &task.standing;
    let is_between_attempts = *state == State::Pending && error.is_some() && !is_leased;
    if *state != State::Dead && !is_between_attempts {
        return Err(Error::Conflict(format!("task {} is not dead, nor waiting for a retry", id.0)));
    }
    if !store::task::out_of_reach(tx, trigger, std::slice::from_ref(&task)).await?.is_empty() {
        return Err(Error::Conflict(format!("timer {} is being moved or cancelled", id.0)));
    }
    Ok(task)
}
