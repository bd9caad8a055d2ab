//! Backs off from a plugin that keeps trapping or going past its limits, whichever of its tasks it is given.

use chrono::TimeDelta;

use crate::{
    domain::{id::VersionId, time::Timestamp},
    worker::RunFeedback,
};

/// So many failures open the breaker. That is more than one task has attempts, so that a single bad task does not
/// hold up the others.
const QUICK_FAILURES: u32 = 20;
/// So few failures open the breaker if together they have wasted [`SLOW_FAILURES_TIME`].
const SLOW_FAILURES: u32 = 3;
const SLOW_FAILURES_TIME: TimeDelta = TimeDelta::seconds(3);
const MIN_BACKOFF: TimeDelta = TimeDelta::milliseconds(250);
const MAX_BACKOFF: TimeDelta = TimeDelta::seconds(30);

/// One version's failures since its last success.
#[derive(Debug, Default)]
pub struct CircuitBreaker {
    version: Option<VersionId>,
    failures: u32,
    wasted: TimeDelta,
    backoff: TimeDelta,
    /// When the plugin may be tried again. The breaker is open for as long as this is set.
    retry_at: Option<Timestamp>,
    /// The plugin's turns that are under way, other than those of its outboxes.
    pub open_turns: usize,
}

impl CircuitBreaker {
    /// Takes in a run, and tells whether it is the one that opens the breaker.
    pub fn observe(&mut self, version: VersionId, feedback: RunFeedback, now: Timestamp) -> bool {
        if feedback.succeeded || self.version != Some(version) {
            self.reset();
            self.version = Some(version);
        }
        let Some(wasted) = feedback.wasted else { return false };
        self.failures += 1;
        self.wasted += wasted;
        if !self.has_failed_too_much() {
            return false;
        }
        let was_closed = self.retry_at.is_none();
        self.backoff = (self.backoff * 2).max(wasted).clamp(MIN_BACKOFF, MAX_BACKOFF);
        self.retry_at = Some(now + self.backoff);
        was_closed
    }

    fn has_failed_too_much(&self) -> bool {
        let has_failed_slowly = self.failures >= SLOW_FAILURES && self.wasted >= SLOW_FAILURES_TIME;
        self.failures >= QUICK_FAILURES || has_failed_slowly
    }

    pub fn reset(&mut self) {
        *self = Self { open_turns: self.open_turns, ..Self::default() };
    }

    /// When a turn that is due `at` may start. An open breaker allows one at a time, and says `None` meanwhile.
    pub fn admit(&self, version: VersionId, at: Timestamp) -> Option<Timestamp> {
        match self.retry_at {
            Some(retry_at) if self.version == Some(version) => (self.open_turns == 0).then_some(at.max(retry_at)),
            _ => Some(at),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::fixtures::{at, succeeded, trapped_after};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const VERSION: VersionId = VersionId(1);
    const NEXT_VERSION: VersionId = VersionId(2);

    /// A breaker that has seen so many traps, each after so many milliseconds.
    fn after_traps(count: u32, millis: i64) -> CircuitBreaker {
        let mut breaker = CircuitBreaker::default();
        for _ in 0..count {
            breaker.observe(VERSION, trapped_after(millis), NOW);
        }
        breaker
    }

    #[test]
    fn the_twentieth_quick_failure_opens_it() {
        let mut breaker = after_traps(19, 1);
        assert_eq!(breaker.admit(VERSION, NOW), Some(NOW));
        assert!(breaker.observe(VERSION, trapped_after(1), NOW));
        assert_eq!(breaker.admit(VERSION, NOW), Some(at(250)));
    }

    #[test]
    fn three_slow_failures_open_it_for_as_long_as_the_last_took() {
        assert_eq!(after_traps(2, 10_000).admit(VERSION, NOW), Some(NOW));
        assert_eq!(after_traps(3, 999).admit(VERSION, NOW), Some(NOW));
        assert_eq!(after_traps(3, 1000).admit(VERSION, NOW), Some(at(1000)));
    }

    #[test]
    fn each_further_failure_doubles_the_backoff_up_to_a_limit() {
        let mut breaker = after_traps(20, 1);
        for backoff in [500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000] {
            assert!(!breaker.observe(VERSION, trapped_after(1), NOW), "it was open already");
            assert_eq!(breaker.admit(VERSION, NOW), Some(at(backoff)));
        }
    }

    #[test]
    fn a_success_closes_it_and_forgets_the_failures() {
        let mut breaker = after_traps(20, 1);
        breaker.observe(VERSION, succeeded(), NOW);
        assert!(!breaker.observe(VERSION, trapped_after(1), NOW));
        assert_eq!(breaker.admit(VERSION, NOW), Some(NOW));
    }

    #[test]
    fn a_failure_that_the_guest_reports_neither_counts_nor_resets_the_count() {
        let mut breaker = after_traps(19, 1);
        assert!(!breaker.observe(VERSION, RunFeedback { succeeded: false, ..succeeded() }, NOW));
        assert!(breaker.observe(VERSION, trapped_after(1), NOW));
    }

    #[test]
    fn a_new_version_is_not_held_to_the_failures_of_the_old_one() {
        let mut breaker = after_traps(20, 1);
        assert_eq!(breaker.admit(NEXT_VERSION, NOW), Some(NOW));
        breaker.observe(NEXT_VERSION, trapped_after(1), NOW);
        assert_eq!(breaker.admit(NEXT_VERSION, NOW), Some(NOW));
    }

    #[test]
    fn an_open_breaker_does_not_bring_a_later_turn_forward() {
        assert_eq!(after_traps(20, 1).admit(VERSION, at(5000)), Some(at(5000)));
    }

    #[test]
    fn only_an_open_breaker_waits_for_the_turns_under_way() {
        let mut breaker = after_traps(20, 1);
        breaker.open_turns = 1;
        assert_eq!(breaker.admit(VERSION, at(5000)), None);

        breaker.reset();
        assert_eq!(breaker.open_turns, 1);
        assert_eq!(breaker.admit(VERSION, NOW), Some(NOW));
    }
}
