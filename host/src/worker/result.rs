//! How a run went for each of its tasks, before anything has been committed.

use crate::{
    domain::task::decision::{Ending, GuestFailure},
    run::Abort,
};

pub struct RunResult {
    pub endings: Vec<Ending>,
    /// Why the run must be rolled back, if it must.
    pub abort: Option<Abort>,
}

impl RunResult {
    /// The result of a run that may commit.
    pub fn ended(endings: Vec<Ending>) -> Self {
        Self { endings, abort: None }
    }

    /// The result of a run in which any of the `total` tasks may be the cause.
    pub fn aborted(abort: Abort, total: usize) -> Self {
        Self::aborted_by(abort, total, &Vec::from_iter(0..total))
    }

    /// The result of a run of `total` tasks. An abort that names no task falls on the `suspects`.
    pub fn aborted_by(abort: Abort, total: usize, suspects: &[usize]) -> Self {
        let mut endings = vec![Ending::Unfinished; total];
        let mut blame = |tasks: &[usize], ending: Ending| {
            for &index in tasks {
                endings[index] = ending.clone();
            }
        };
        if let Some(failure) = abort.failure() {
            blame(suspects, Ending::shared(failure, suspects.len()));
        }
        match &abort {
            Abort::Stale(tasks) => blame(tasks, Ending::Stale),
            Abort::NeedsOwnRun => blame(suspects, Ending::Split(1)),
            Abort::Failed(failures) => {
                for GuestFailure { task, failure } in failures {
                    let Some(index) = *task else { continue };
                    blame(&[suspects[index]], Ending::Failed(failure.clone()));
                }
            }
            _ => {}
        }
        Self { endings, abort: Some(abort) }
    }
}
