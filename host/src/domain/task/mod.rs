//! Tasks, and the batches that they form.

pub mod decision;
pub mod deployment;
pub mod document;
pub mod event;
pub mod finding;
pub mod message;
pub mod record;
pub mod webhook;

use serde::{Deserialize, Serialize};

use super::{data::value::Value, id::TaskId, time::Timestamp};

/// A batch takes no more tasks once their payloads and rows are this long.
pub const BATCH_BYTES: usize = 16 << 20;
/// The longest key of a deadline's row that fits in an entry of the index on tasks, in every database.
pub const MAX_ROW_KEY_BYTES: usize = 2600;

/// One unit of due work.
#[derive(Debug, Clone)]
pub struct Task {
    /// `None` for a deadline's row, which is stored as a task only if its first run leaves something to remember.
    pub id: Option<TaskId>,
    pub key: Option<String>,
    /// For a deadline: the time in the row, before the offset.
    pub scheduled_at: Timestamp,
    pub payload: Option<String>,
    /// The columns that a deadline trigger declares.
    pub row: Vec<Value>,
    /// The W3C `traceparent` that its run continues.
    pub trace: Option<String>,
    pub standing: Standing,
    /// The stored key or payload is not UTF-8. Only the application can cause that, where its database allows it.
    pub is_garbled: bool,
}

/// The part of a task that changes.
#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub state: State,
    /// When the task is due, in the states that wait for a time.
    pub due_at: Option<Timestamp>,
    /// The clock's reading from which the host worked out `due_at`. `None` for a time that someone has named.
    pub planned_at: Option<Timestamp>,
    /// Attempts used up.
    pub attempts: u32,
    /// Consecutive interruptions that were not the task's fault, and have used up no attempt.
    pub setbacks: u32,
    /// The largest batch that the task may join, after one of its batches was split.
    pub batch_limit: Option<u32>,
    pub error: Option<String>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::VariantNames,
    utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum State {
    /// Runs at its due time. An event with a key is pending only to be retried, and blocks its key.
    Pending,
    /// An event that joins its key's order at its due time, or behind others that are about to.
    Delayed,
    /// An event in its key's order.
    Queued,
    /// An event behind one that blocks its key.
    Withheld,
    /// Out of attempts, and kept until someone retries or discards it.
    Dead,
    /// Over, and kept so that a row that still matches its deadline is not delivered again.
    Spent,
}

impl Standing {
    pub fn new(state: State, due_at: Option<Timestamp>) -> Self {
        Self { state, due_at, planned_at: None, attempts: 0, setbacks: 0, batch_limit: None, error: None }
    }

    /// Whether a run has left its mark on the task.
    pub fn has_history(&self) -> bool {
        self.attempts > 0 || self.setbacks > 0 || self.batch_limit.is_some() || self.error.is_some()
    }
}

impl Task {
    /// What tells one deadline task from another.
    pub fn identity(&self) -> (Option<&str>, Timestamp) {
        (self.key.as_deref(), self.scheduled_at)
    }

    /// About how much memory the task takes.
    pub fn size(&self) -> usize {
        let text_bytes: usize = self.key.iter().chain(&self.payload).map(String::len).sum();
        let row_bytes: usize = self.row.iter().map(Value::size).sum();
        size_of::<Self>() + text_bytes + row_bytes
    }

    /// When the task became due, or will.
    pub fn due_at(&self) -> Timestamp {
        self.standing.due_at.unwrap_or(self.scheduled_at)
    }

    /// A task that has not been stored yet, due at its scheduled time.
    pub fn new(key: Option<String>, scheduled_at: Timestamp, payload: Option<String>) -> Self {
        let standing = Standing::new(State::Pending, Some(scheduled_at));
        Self { id: None, key, scheduled_at, payload, row: Vec::new(), trace: None, standing, is_garbled: false }
    }
}

/// How many of these tasks, from the first on, may share a run.
pub fn batch_len(tasks: &[Task]) -> usize {
    let mut limit = usize::MAX;
    for (index, task) in tasks.iter().enumerate() {
        if let Some(own_limit) = task.standing.batch_limit {
            limit = limit.min(own_limit as usize);
        }
        if index >= limit {
            return index;
        }
    }
    tasks.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_respects_the_limit_of_every_member() {
        let len = |limits: &[Option<u32>]| {
            let mut tasks = vec![Task::new(None, Timestamp::UNIX_EPOCH, None); limits.len()];
            for (task, limit) in tasks.iter_mut().zip(limits) {
                task.standing.batch_limit = *limit;
            }
            batch_len(&tasks)
        };
        assert_eq!(len(&[None, None, None]), 3);
        assert_eq!(len(&[Some(2), None, None]), 2);
        assert_eq!(len(&[None, None, Some(1), None]), 2);
        assert_eq!(len(&[Some(1), Some(1)]), 1);
    }
}
