//! Lists tasks and runs, and retries or discards dead tasks.

use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Error, Host, Result,
    triggers::{self, TriggerName},
};
use crate::{
    domain::{
        id::TaskId,
        record::Record,
        task::{Standing, State, Task},
        time::Timestamp,
        trigger::Trigger,
    },
    store::{self, Conn, db::Purpose, run::Run},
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
    state: Option<State>,
    after: TaskId,
    limit: u32,
) -> Result<Vec<TaskStatus>> {
    let trigger = triggers::find(host, name).await?;
    let tasks = store::task::list(&mut host.db.read().await?, trigger.id, state, after, limit).await?;
    Ok(tasks.into_iter().map(Into::into).collect())
}

pub async fn runs(host: &Host, name: &TriggerName, before: i64, limit: u32) -> Result<Vec<Run>> {
    let trigger = triggers::find(host, name).await?;
    Ok(store::run::list(&mut host.db.read().await?, trigger.id, before, limit).await?)
}

/// Gives a dead task all of its attempts again.
pub async fn retry(host: &Host, name: &TriggerName, id: TaskId) -> Result<()> {
    let (tx, trigger, _) = lock_dead(host, name, id).await?;
    revive(host, tx, &trigger, Some(id)).await.map(drop)
}

/// The same for all of a trigger's dead tasks. Tells how many there were.
pub async fn retry_all(host: &Host, name: &TriggerName) -> Result<u64> {
    let trigger = triggers::find(host, name).await?;
    revive(host, host.db.begin(Purpose::Bookkeeping).await?, &trigger, None).await
}

async fn revive(host: &Host, mut tx: Conn, trigger: &Trigger, id: Option<TaskId>) -> Result<u64> {
    let now = host.db.clock().now();
    let revived = store::task::revive(&mut tx, trigger.id, id, now).await?;
    tx.commit().await?;
    host.signals.due(trigger.id, now);
    Ok(revived)
}

pub async fn discard(host: &Host, name: &TriggerName, id: TaskId) -> Result<()> {
    let (mut tx, trigger, task) = lock_dead(host, name, id).await?;
    let now = host.db.clock().now();
    let record = Record::cancelled(std::slice::from_ref(&task), "discarded", now);
    store::run::insert(&mut tx, trigger.id, trigger.owner.version, &record).await?;
    let mut changes = store::Changes::new(&trigger);
    changes.end(&task, true);
    changes.store(&mut tx).await?;
    tx.commit().await?;
    host.signals.due(trigger.id, now);
    Ok(())
}

async fn lock_dead(host: &Host, name: &TriggerName, id: TaskId) -> Result<(Conn, Trigger, Task)> {
    let trigger = triggers::find(host, name).await?;
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    store::trigger::lock(&mut tx, trigger.id).await?;
    match store::task::find(&mut tx, trigger.id, id).await? {
        Some(task) if task.standing.state == State::Dead => Ok((tx, trigger, task)),
        Some(_) => Err(Error::Conflict(format!("task {} is not dead", id.0))),
        None => Err(Error::NotFound(format!("trigger `{}` has no task {}", trigger.name, id.0))),
    }
}
