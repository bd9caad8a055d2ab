//! The history of a trigger: one record for each run, skip or cancellation.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{Task, decision::Decision};
use crate::domain::{schedule::Skip, time::Timestamp, trigger::timing::Timing};

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Record {
    pub outcome: Outcome,
    /// How many tasks the record is about.
    pub tasks: u64,
    /// How many of them succeeded.
    pub succeeded: u64,
    /// The time that the earliest of them was scheduled for.
    #[schema(value_type = String, format = DateTime)]
    pub scheduled_at: Timestamp,
    /// When the first of them became due, after any jitter or backoff. For a skip, its last occurrence.
    #[schema(value_type = String, format = DateTime)]
    pub due_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = String, format = DateTime)]
    pub ended_at: Timestamp,
    /// Why the run did not commit, or why the tasks were skipped or cancelled.
    pub reason: Option<String>,
    /// The keys of the tasks that succeeded or were cancelled, or of all if the run is repeated.
    pub keys: Vec<String>,
    pub failures: Vec<TaskFailure>,
    /// What the guest logged.
    pub log: Option<String>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::EnumString,
    utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Outcome {
    Succeeded,
    /// Rolled back with no task at fault. The tasks run again.
    Repeated,
    /// A task failed or snoozed, and comes back later.
    Retrying,
    Failed,
    Dead,
    Skipped,
    Cancelled,
}

/// A task that did not succeed in a run.
#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub struct TaskFailure {
    pub key: Option<String>,
    pub outcome: Outcome,
    pub message: String,
    /// Those that it had used up by then, if it is kept.
    pub attempts: Option<u32>,
    /// Kept here once the task itself is gone.
    pub payload: Option<String>,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Retrying | Self::Failed | Self::Dead)
    }

    /// Orders outcomes from harmless to grave, so that the gravest can stand for several.
    pub fn gravity(self) -> impl Ord {
        (self.is_failure(), self != Self::Repeated, self)
    }
}

impl Record {
    fn new(outcome: Outcome, tasks: u64, scheduled_at: Timestamp, now: Timestamp) -> Self {
        Self {
            outcome,
            tasks,
            succeeded: 0,
            scheduled_at,
            due_at: scheduled_at,
            started_at: now,
            ended_at: now,
            reason: None,
            keys: Vec::new(),
            failures: Vec::new(),
            log: None,
        }
    }

    fn of_tasks(outcome: Outcome, tasks: &[Task], timing: &Timing, now: Timestamp) -> Self {
        let earliest = tasks.iter().map(|task| task.scheduled_at).min();
        let scheduled_at = earliest.map_or(now, |time| timing.due(time));
        let due_at = tasks.iter().map(Task::due_at).min().unwrap_or(now);
        Self { due_at, ..Self::new(outcome, tasks.len() as u64, scheduled_at, now) }
    }

    pub fn lateness(&self) -> TimeDelta {
        (self.started_at - self.due_at).max(TimeDelta::zero())
    }

    /// The first thing that went wrong.
    pub fn error(&self) -> Option<&str> {
        self.failures.first().map(|failure| failure.message.as_str()).or(self.reason.as_deref())
    }

    /// The record of a run that ends now. Its outcome is the worst of its tasks' failures, if any.
    pub fn run(tasks: &[Task], timing: &Timing, decisions: &[Decision], now: Timestamp) -> Self {
        let mut record = Self::of_tasks(Outcome::Repeated, tasks, timing, now);
        for (task, Decision { outcome, standing, error }) in tasks.iter().zip(decisions) {
            if *outcome == Outcome::Succeeded {
                record.succeeded += 1;
                record.keys.extend(task.key.clone());
            } else if let Some(message) = error {
                record.failures.push(TaskFailure {
                    key: task.key.clone(),
                    outcome: *outcome,
                    message: message.clone(),
                    attempts: standing.as_ref().map(|standing| standing.attempts),
                    payload: if standing.is_none() { task.payload.clone() } else { None },
                });
            }
        }
        if record.succeeded == 0 && record.failures.is_empty() {
            record.keys.extend(tasks.iter().filter_map(|task| task.key.clone()));
        }
        record.keys.dedup();
        let worst = record.failures.iter().map(|failure| failure.outcome).max();
        let without_failures = if record.succeeded > 0 { Outcome::Succeeded } else { Outcome::Repeated };
        record.outcome = worst.unwrap_or(without_failures);
        record
    }

    pub fn cancelled(tasks: &[Task], timing: &Timing, reason: &str, now: Timestamp) -> Self {
        Self {
            reason: Some(reason.to_owned()),
            keys: tasks.iter().filter_map(|task| task.key.clone()).collect(),
            ..Self::of_tasks(Outcome::Cancelled, tasks, timing, now)
        }
    }

    /// The record of a run with checkpoints that an admin's change has stopped.
    pub fn stopped(log: String, started_at: Timestamp, now: Timestamp) -> Self {
        let reason = Some("an admin's change stopped the run after a checkpoint".to_owned());
        Self { reason, started_at, log: Some(log), ..Self::new(Outcome::Repeated, 1, started_at, now) }
    }

    pub fn skipped(skip: &Skip, now: Timestamp) -> Self {
        let Skip { first, last, count, reason } = *skip;
        let reason = if count > 1 { skip.span() } else { reason.to_owned() };
        Self { reason: Some(reason), due_at: last, ..Self::new(Outcome::Skipped, count, first, now) }
    }
}
