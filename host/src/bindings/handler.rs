//! Converts what `run` takes and returns.

use super::wit::handler as wit;
use crate::domain::{
    Invalid,
    task::{
        Task,
        decision::{Failure, FailureKind, GuestFailure},
    },
    time::Period,
    trigger::timing::Timing,
};

impl wit::Task {
    pub fn new(task: &Task, timing: &Timing) -> Self {
        Self {
            key: task.key.clone(),
            scheduled_at: timing.due(task.scheduled_at).timestamp_micros(),
            attempt: task.standing.attempts + 1,
            payload: task.payload.clone(),
            row: task.row.iter().cloned().map(Into::into).collect(),
        }
    }
}

impl TryFrom<wit::Failure> for GuestFailure {
    type Error = Invalid;

    fn try_from(failure: wit::Failure) -> Result<Self, Invalid> {
        let delay = |micros: u64| Period::from_micros(micros).map(Period::delta);
        let kind = match failure.outcome {
            wit::Outcome::Retry(after) => FailureKind::Retry(after.map(delay).transpose()?),
            wit::Outcome::Snooze(after) => FailureKind::Snooze(delay(after)?),
            wit::Outcome::Dead => FailureKind::Dead,
            wit::Outcome::Permanent => FailureKind::Permanent,
        };
        let task = failure.task.map(|index| index as usize);
        Ok(Self { task, failure: Failure::new(kind, failure.message) })
    }
}
