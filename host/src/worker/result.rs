//! How a run went for each of its tasks, before anything has been committed.

use crate::{
    domain::task::decision::{Ending, GuestFailure},
    run::Abort,
};

pub struct RunResult {
    /// One for each task, in the batch's order.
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
        let all = Vec::from_iter(0..total);
        Self::aborted_by(abort, total, &all)
    }

    /// The result of a run of `total` tasks. An abort that names no task falls on the `suspects`, and a guest
    /// names a task by its index among them.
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

    /// The result of a run whose tasks took turns in one transaction, until it was aborted during the task at `index`.
    ///
    /// The tasks before that one get a run of their own. They may have caused its failure, so it is judged only once
    /// it has run alone.
    pub fn aborted_in_shared_transaction(abort: Abort, total: usize, index: usize) -> Self {
        let is_blameless = abort.is_blameless();
        let mut result = Self::aborted_by(abort, total, &[index]);
        if index > 0 && !is_blameless {
            result.endings[..index].fill(Ending::Split(index));
            result.endings[index] = Ending::Split(1);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::{
        db,
        domain::task::decision::{
            Ending::{Failed, Split, Stale, Unfinished},
            Failure, FailureKind,
        },
    };

    fn endings(abort: Abort, total: usize) -> Vec<Ending> {
        let result = RunResult::aborted(abort, total);
        assert!(result.abort.is_some(), "the run must be rolled back");
        result.endings
    }

    fn shared_endings(abort: Abort, total: usize, index: usize) -> Vec<Ending> {
        let result = RunResult::aborted_in_shared_transaction(abort, total, index);
        assert!(result.abort.is_some(), "the run must be rolled back");
        result.endings
    }

    fn reported(task: Option<usize>, message: &str) -> GuestFailure {
        GuestFailure { task, failure: Failure::retry(message) }
    }

    fn retried(message: &str) -> Ending {
        Failed(Failure::retry(message))
    }

    /// The aborts that name no task, and that any task may have caused.
    fn anonymous_failures() -> [Abort; 5] {
        [
            Abort::Failed(vec![reported(None, "no")]),
            Abort::Trapped("unreachable".into()),
            Abort::TooSlow("timeout".into()),
            Abort::Unanswered("timeout".into()),
            Abort::Database(db::Error::Other("division by zero".into())),
        ]
    }

    fn blameless_aborts() -> [Abort; 5] {
        [Abort::Cancelled, Abort::LeaseLost, Abort::TimerChanged, Abort::SchemaChanged, Abort::DryRunCheckpoint]
    }

    #[test]
    fn a_task_that_fails_alone_uses_up_an_attempt() {
        for abort in anonymous_failures() {
            let expected = retried(&abort.to_string());
            assert_eq!(endings(abort, 1), [expected]);
        }
    }

    #[test]
    fn a_failure_that_names_no_task_splits_the_batch_into_eight() {
        for abort in anonymous_failures() {
            assert_eq!(endings(abort, 17), vec![Split(3); 17]);
        }
    }

    #[test]
    fn a_transient_database_error_uses_up_no_attempt() {
        let abort = Abort::Database(db::Error::Conflict("deadlock".into()));
        let setback = Failure::new(FailureKind::Setback, &abort);
        assert_eq!(endings(abort, 1), [Failed(setback)]);
    }

    #[test]
    fn a_table_that_cannot_be_used_snoozes_the_whole_batch() {
        let abort = Abort::Waiting("a column is missing".into());
        let snooze = Failure::new(FailureKind::Snooze(TimeDelta::seconds(5)), &abort);
        assert_eq!(endings(abort, 3), vec![Failed(snooze); 3]);
    }

    #[test]
    fn a_failure_that_names_a_task_leaves_the_others_unfinished() {
        let abort = Abort::Failed(vec![reported(Some(1), "no")]);
        assert_eq!(endings(abort, 3), [Unfinished, retried("no"), Unfinished]);
    }

    #[test]
    fn a_named_task_keeps_its_own_failure_beside_a_general_one() {
        let abort = Abort::Failed(vec![reported(Some(1), "mine"), reported(None, "general")]);
        assert_eq!(endings(abort, 3), [Split(1), retried("mine"), Split(1)]);
    }

    #[test]
    fn a_guest_names_a_task_by_its_index_among_the_suspects() {
        let abort = Abort::Failed(vec![reported(Some(0), "no")]);
        assert_eq!(RunResult::aborted_by(abort, 3, &[2]).endings, [Unfinished, Unfinished, retried("no")]);
    }

    #[test]
    fn only_the_suspects_are_blamed() {
        let result = RunResult::aborted_by(Abort::Trapped("unreachable".into()), 3, &[0, 2]);
        assert_eq!(result.endings, [Split(1), Unfinished, Split(1)]);
    }

    #[test]
    fn tasks_that_need_their_own_run_get_one_each() {
        assert_eq!(endings(Abort::NeedsOwnRun, 17), vec![Split(1); 17]);
    }

    #[test]
    fn only_the_tasks_whose_rows_have_changed_are_stale() {
        assert_eq!(endings(Abort::Stale(vec![0, 2]), 3), [Stale, Unfinished, Stale]);
    }

    #[test]
    fn an_abort_that_is_no_fault_of_a_task_leaves_all_unfinished() {
        for abort in blameless_aborts() {
            assert_eq!(endings(abort, 1), [Unfinished]);
        }
    }

    #[test]
    fn the_first_task_of_a_shared_transaction_is_judged_at_once() {
        for abort in anonymous_failures() {
            let expected = retried(&abort.to_string());
            assert_eq!(shared_endings(abort, 3, 0), [expected, Unfinished, Unfinished]);
        }
    }

    #[test]
    fn a_later_task_of_a_shared_transaction_runs_alone_after_those_before_it() {
        let others = [Abort::Failed(vec![reported(Some(0), "no")]), Abort::NeedsOwnRun, Abort::Waiting("gone".into())];
        for abort in anonymous_failures().into_iter().chain(others) {
            assert_eq!(shared_endings(abort, 5, 3), [Split(3), Split(3), Split(3), Split(1), Unfinished]);
        }
    }

    #[test]
    fn a_shared_transaction_is_not_split_when_no_task_is_at_fault() {
        for abort in blameless_aborts() {
            assert_eq!(shared_endings(abort, 3, 2), vec![Unfinished; 3]);
        }
        assert_eq!(shared_endings(Abort::Stale(vec![1]), 3, 2), [Unfinished, Stale, Unfinished]);
    }
}
