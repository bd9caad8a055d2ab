//! Why a run cannot go on, or cannot commit.

use chrono::TimeDelta;

use crate::{
    db,
    domain::task::decision::{Failure, FailureKind, GuestFailure},
    tables,
};

/// How the error of a task that waits for a table begins.
pub const WAITING: &str = "it waits until the application's tables suit the plugin again";
/// How soon such a task is tried again.
const WAIT_FOR_TABLE: TimeDelta = TimeDelta::seconds(5);

/// A reason to roll a run back. Once one is raised in an import, the guest is not told, and is not resumed.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Abort {
    /// The guest has reported one failure or more.
    #[error("{}", .0[0].failure.message)]
    Failed(Vec<GuestFailure>),

    // Any of the run's tasks may be the cause of these.
    #[error("the guest trapped: {0}")]
    Trapped(String),
    /// The guest has gone past a time limit.
    #[error("{0}")]
    TooSlow(String),
    /// A time limit has passed while the guest was waiting for another system, which is no fault of the plugin's.
    #[error("{0}")]
    Unanswered(String),
    #[error(transparent)]
    Database(#[from] db::Error),
    /// The guest has used a table, column or function that is not as it declares.
    #[error("{WAITING}: {0}")]
    Waiting(String),
    #[error("a task that makes checkpoints or many follow-ups, or counts its rows, needs a run of its own")]
    NeedsOwnRun,

    // No task is at fault for these.
    /// The indexes of tasks whose rows are locked, or not as they were when they were read.
    #[error("{} of its rows had changed or were locked", .0.len())]
    Stale(Vec<usize>),
    #[error("the host is shutting down, or has lost the lease")]
    Cancelled,
    #[error("the lease was lost")]
    LeaseLost,
    #[error("a timer was moved or cancelled while it ran")]
    TimerChanged,
    #[error("the application's tables changed during the run")]
    SchemaChanged,
    #[error("the job was paused or changed while it ran")]
    JobChanged,
    #[error("a dry run ends at its first checkpoint")]
    DryRunCheckpoint,
}

impl Abort {
    /// The failure that falls on the tasks which may be the cause, unless the guest has named others.
    pub fn failure(&self) -> Option<Failure> {
        let kind = match self {
            Self::Failed(failures) => {
                let general = failures.iter().find(|failure| failure.task.is_none())?;
                return Some(general.failure.clone());
            }
            Self::Database(error) if error.is_transient() => FailureKind::Setback,
            Self::Trapped(_) | Self::TooSlow(_) | Self::Unanswered(_) | Self::Database(_) => FailureKind::Retry(None),
            Self::Waiting(_) => FailureKind::Snooze(WAIT_FOR_TABLE),
            _ => return None,
        };
        Some(Failure::new(kind, self))
    }

    /// Whether none of the run's tasks can be the cause.
    pub fn is_blameless(&self) -> bool {
        matches!(
            self,
            Self::Stale(_)
                | Self::Cancelled
                | Self::LeaseLost
                | Self::TimerChanged
                | Self::SchemaChanged
                | Self::JobChanged
                | Self::DryRunCheckpoint
        )
    }

    /// Whether the host has had to stop the guest.
    pub fn is_misbehaviour(&self) -> bool {
        matches!(self, Self::Trapped(_) | Self::TooSlow(_))
    }

    /// The reason for the run's record, which is cut as a failure's message is.
    pub fn reason(&self) -> String {
        Failure::retry(self).message
    }
}

impl From<tables::Error> for Abort {
    fn from(error: tables::Error) -> Self {
        match error {
            tables::Error::Waiting(reason) => Self::Waiting(reason),
            other => Self::Database(other.into()),
        }
    }
}
