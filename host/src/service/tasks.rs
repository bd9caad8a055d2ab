//! Lists tasks and runs, and retries or discards dead tasks.

use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::{
    Error, Host, Result,
    change::{Caller, Change},
    triggers::{self, TriggerName},
};
use crate::{
    domain::{
        id::TaskId,
        record::{Outcome, Record},
        task::{Standing, State, Task},
        time::Timestamp,
        trigger::Trigger,
    },
    store::{self, Conn, run::Run},
};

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

impl From<Task> for TaskStatus {
    fn from(Task { id, key, scheduled_at, payload, standing, .. }: Task) -> Self {
        let Standing { state, due_at, attempts, error, .. } = standing;
        Self { id: id.map(|id| id.0), key, state, scheduled_at, due_at, attempts, error, payload }
    }
}

pub async fn list(
    host: &Host,
    name: &TriggerName,
    chosen: (Option<State>, Option<&str>),
    after: TaskId,
    limit: u32,
) -> Result<Vec<TaskStatus>> {
    let trigger = triggers::find(host, name).await?;
    let tasks = store::task::list(&mut host.db.read().await?, trigger.id, chosen, after, limit).await?;
    Ok(tasks.into_iter().map(Into::into).collect())
}

pub async fn runs(
    host: &Host,
    name: &TriggerName,
    outcome: Option<Outcome>,
    before: i64,
    limit: u32,
) -> Result<Vec<Run>> {
    let trigger = triggers::find(host, name).await?;
    Ok(store::run::list(&mut host.db.read().await?, trigger.id, outcome, before, limit).await?)
}

/// Gives a dead task all of its attempts again, or every dead task. Tells how many there were.
pub async fn retry(caller: &Caller, name: &TriggerName, id: Option<TaskId>) -> Result<u64> {
    let (mut change, trigger) = lock(caller, name).await?;
    if let Some(id) = id {
        find_failing(&mut change.tx, &trigger, id).await?;
    }
    let retried = store::task::revive(&mut change.tx, trigger.id, id, caller.host.db.clock().now()).await?;
    change.note(trigger.owner.team_id, "task.retry", &trigger, json!({"task": id, "retried": retried})).await?;
    change.commit().await?;
    Ok(retried)
}

pub async fn discard(caller: &Caller, name: &TriggerName, id: TaskId) -> Result<()> {
    let (mut change, trigger) = lock(caller, name).await?;
    let task = find_failing(&mut change.tx, &trigger, id).await?;
    let record = Record::cancelled(std::slice::from_ref(&task), "discarded", caller.host.db.clock().now());
    store::run::insert(&mut change.tx, trigger.id, trigger.owner.version, &record).await?;
    let mut changes = store::Changes::new(&trigger);
    changes.end(&task, true);
    changes.store(&mut change.tx).await?;
    change.note(trigger.owner.team_id, "task.discard", &trigger, json!({"task": id, "key": task.key})).await?;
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
    match store::task::find(tx, trigger.id, id).await? {
        Some(task) if task.standing.state == State::Dead => Ok(task),
        Some(task) if task.standing.state == State::Pending && task.standing.error.is_some() && !is_leased => Ok(task),
        Some(_) => Err(Error::Conflict(format!("task {} is not dead, nor waiting for a retry", id.0))),
        None => Err(Error::NotFound(format!("trigger `{}` has no task {}", trigger.name, id.0))),
    }
}
