//! What the scheduler learns from a run.

use chrono::TimeDelta;

#[derive(Debug, Clone, Copy)]
pub struct RunFeedback {
    /// How many tasks the batch had.
    pub offered: usize,
    /// How many of the tasks the run got to.
    pub reached: usize,
    /// Whether any task has succeeded.
    pub succeeded: bool,
    /// How long the guest ran before the host had to stop it, if it had to.
    pub wasted: Option<TimeDelta>,
    /// The run has met a table that cannot be used at present.
    pub waits_for_table: bool,
}

impl RunFeedback {
    /// The most tasks that the next claim should take, so that slow tasks are spread over the workers
    /// and quick ones share commits. `None` is no limit.
    pub fn window(self, before: Option<usize>) -> Option<usize> {
        let stopped_part_way = 0 < self.reached && self.reached < self.offered;
        if stopped_part_way {
            return Some(self.reached * 2);
        }
        // The window widens until it overflows, and from then on there is none.
        before?.checked_mul(4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::fixtures::succeeded;

    fn reached(reached: usize, offered: usize) -> RunFeedback {
        RunFeedback { offered, reached, ..succeeded() }
    }

    #[test]
    fn a_run_that_stops_part_way_sets_the_window_to_twice_what_it_reached() {
        assert_eq!(reached(1, 100).window(None), Some(2));
        assert_eq!(reached(99, 100).window(Some(1000)), Some(198));
    }

    #[test]
    fn a_run_that_reaches_all_its_tasks_widens_the_window_and_sets_none() {
        assert_eq!(reached(6, 6).window(Some(6)), Some(24));
        assert_eq!(reached(6, 6).window(None), None);
    }

    #[test]
    fn a_run_that_reaches_no_task_does_not_close_the_window() {
        assert_eq!(reached(0, 6).window(Some(6)), Some(24));
        assert_eq!(reached(0, 6).window(None), None);
    }

    #[test]
    fn a_window_that_would_overflow_is_lifted() {
        assert_eq!(reached(6, 6).window(Some(usize::MAX / 2)), None);
    }
}
