//! Backs off from a plugin that keeps trapping or going past its limits, whichever of its tasks it is given.

use chrono::TimeDelta;

use crate::{
    domain::{id::VersionId, time::Timestamp},
    worker::RunFeedback,
};

/// More than one task has attempts, so that a single bad task does not hold up the rest.
const QUICK_FAILURES: u32 = 20;
/// Fewer are enough once they have wasted this much time.
const SLOW_FAILURES: (u32, TimeDelta) = (3, TimeDelta::seconds(3));
const FIRST_REST: TimeDelta = TimeDelta::milliseconds(250);
const LONGEST_REST: TimeDelta = TimeDelta::seconds(30);

/// One version's failures since its last success.
#[derive(Debug, Default)]
pub struct CircuitBreaker {
    version: Option<VersionId>,
    failures: u32,
    wasted: TimeDelta,
    rest: TimeDelta,
    rest_until: Option<Timestamp>,
    /// The plugin's turns that are under way.
    pub workers: usize,
}

impl CircuitBreaker {
    /// Tells whether this run is what makes the plugin back off.
    pub fn observe(&mut self, version: VersionId, feedback: RunFeedback, now: Timestamp) -> bool {
        if feedback.succeeded || self.version != Some(version) {
            self.reset();
            self.version = Some(version);
        }
        let Some(wasted) = feedback.wasted else { return false };
        (self.failures, self.wasted) = (self.failures + 1, self.wasted + wasted);
        if self.failures < QUICK_FAILURES && (self.failures < SLOW_FAILURES.0 || self.wasted < SLOW_FAILURES.1) {
            return false;
        }
        self.rest = (self.rest * 2).max(wasted).clamp(FIRST_REST, LONGEST_REST);
        self.rest_until.replace(now + self.rest).is_none()
    }

    pub fn reset(&mut self) {
        *self = Self { workers: self.workers, ..Self::default() };
    }

    /// When a turn that is due `at` may start. A plugin that is backing off has one at a time.
    pub fn admit(&self, version: VersionId, at: Timestamp) -> Option<Timestamp> {
        match self.rest_until.filter(|_| self.version == Some(version)) {
            Some(until) => (self.workers == 0).then_some(at.max(until)),
            None => Some(at),
        }
    }
}
