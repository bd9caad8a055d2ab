//! The idempotency keys of tasks, which receivers use to tell a repeat from new work.

use serde_json::json;
use sha2::{Digest, Sha256};

use super::Task;
use crate::domain::{
    id::{TaskId, TriggerId},
    time::Timestamp,
    trigger::Trigger,
};

/// Tickhost as it is installed in one database. Two that are set up alike number their triggers and tasks alike.
#[derive(Debug, Clone)]
pub struct Deployment {
    pub id: String,
    /// When the deployment got its id, and the last trigger and task from before that.
    pub upgraded_at: Timestamp,
    pub last_trigger: TriggerId,
    pub last_task: TaskId,
}

impl Deployment {
    /// A key that is the same in every attempt of a task, and is no other task's.
    pub fn idempotency_key(&self, trigger: &Trigger, task: &Task) -> String {
        // A deadline's task gets an id only after its first attempt.
        let id = task.id.filter(|_| trigger.source().deadline().is_none());
        let identity = json!([trigger.id, id, task.key, task.scheduled_at.timestamp_micros()]);
        let is_older = match id {
            Some(id) => id <= self.last_task,
            None => trigger.id <= self.last_trigger && trigger.timing().due(task.scheduled_at) <= self.upgraded_at,
        };
        // Work from before the deployment had an id may have been attempted without it.
        let prefix = if is_older { "" } else { &self.id };
        let digest = Sha256::digest(format!("{prefix}{identity}"));
        hex::encode(&digest[..16])
    }
}
