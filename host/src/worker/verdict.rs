//! How a run went for each of its tasks.

use chrono::TimeDelta;

use crate::{
    bindings::Complaint,
    capability::Interrupt,
    domain::fate::{Ending, Failure, FailureKind},
    runtime::Stop,
    store::db,
};

/// How soon a task that needs a table which is not as declared is tried again.
const WAIT_FOR_TABLE: TimeDelta = TimeDelta::seconds(5);

/// How a run went, before anything has been committed.
pub struct Verdict {
    pub endings: Vec<Ending>,
    /// Why the run's writes must be rolled back, if they must.
    pub rollback: Option<String>,
    /// The guest trapped, or went past a limit.
    pub misbehaved: bool,
    /// A task needs a table that cannot be used at present.
    pub is_waiting: bool,
}

impl Verdict {
    pub fn commit(endings: Vec<Ending>) -> Self {
        Self { endings, rollback: None, misbehaved: false, is_waiting: false }
    }
}

/// Why a run cannot go on or cannot commit.
pub enum Upset {
    /// The guest said so.
    Complaints(Vec<Complaint>),
    /// Any of the tasks may be the cause.
    Failure(Failure),
    /// The same, and the host has had to stop the guest.
    Misbehaviour(Failure),
    /// The same, and the cause is a table that cannot be used at present.
    Waiting(Failure),
    /// The rows of these tasks are not as they were.
    Stale(Vec<usize>),
    /// A task cannot share its run.
    NeedsOwnRun,
    /// None of the tasks is the cause.
    Blameless(String),
}

impl From<db::Error> for Upset {
    fn from(error: db::Error) -> Self {
        let kind = if error.is_transient() { FailureKind::Setback } else { FailureKind::Retry(None) };
        Self::Failure(Failure::new(kind, error))
    }
}

impl From<Interrupt> for Upset {
    fn from(interrupt: Interrupt) -> Self {
        match interrupt {
            Interrupt::Database(error) => error.into(),
            Interrupt::Stale(tasks) => Self::Stale(tasks),
            Interrupt::NeedsOwnRun => Self::NeedsOwnRun,
            Interrupt::Waiting(_) => Self::Waiting(Failure::new(FailureKind::Snooze(WAIT_FOR_TABLE), interrupt)),
            Interrupt::LeaseLost | Interrupt::TimerChanged | Interrupt::SchemaChanged | Interrupt::Rehearsed => {
                Self::Blameless(interrupt.to_string())
            }
        }
    }
}

impl From<Stop> for Upset {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Interrupted(interrupt) => interrupt.into(),
            Stop::Trapped(_) => Self::Misbehaviour(Failure::retry(stop)),
        }
    }
}

impl Upset {
    /// Rolls back a run in which any of the `total` tasks may be the cause.
    pub fn verdict_on_all(self, total: usize) -> Verdict {
        self.verdict(total, &Vec::from_iter(0..total))
    }

    /// Rolls back a run of `total` tasks. What names no task falls on the `suspects`.
    pub fn verdict(self, total: usize, suspects: &[usize]) -> Verdict {
        let mut endings = vec![Ending::Unfinished; total];
        let mut blame =
            |tasks: &[usize], ending: Ending| tasks.iter().for_each(|&index| endings[index] = ending.clone());
        let misbehaved = matches!(self, Self::Misbehaviour(_));
        let is_waiting = matches!(self, Self::Waiting(_));
        let reason = match self {
            Self::Blameless(reason) => reason,
            Self::Stale(tasks) => {
                blame(&tasks, Ending::Stale);
                Interrupt::Stale(tasks).to_string()
            }
            Self::NeedsOwnRun => {
                blame(suspects, Ending::Split(1));
                Interrupt::NeedsOwnRun.to_string()
            }
            Self::Failure(failure) | Self::Misbehaviour(failure) | Self::Waiting(failure) => {
                blame(suspects, Ending::shared(failure.clone(), suspects.len()));
                failure.message
            }
            Self::Complaints(complaints) => {
                if let Some(general) = complaints.iter().find(|complaint| complaint.task.is_none()) {
                    blame(suspects, Ending::shared(general.failure.clone(), suspects.len()));
                }
                for Complaint { task, failure } in &complaints {
                    blame(task.map(|index| suspects[index]).as_slice(), Ending::Failed(failure.clone()));
                }
                complaints.into_iter().next().map(|complaint| complaint.failure.message).unwrap_or_default()
            }
        };
        Verdict { endings, rollback: Some(reason), misbehaved, is_waiting }
    }
}
