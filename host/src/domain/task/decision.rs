//! Decides what becomes of each task of a run.

use std::collections::HashSet;

use chrono::TimeDelta;

use super::{Standing, State, Task, record::Outcome};
use crate::domain::{
    time::Timestamp,
    trigger::{Trigger, settings::Policy},
};

/// A failed batch is split into this many smaller ones.
const SPLIT: usize = 8;
/// So many setbacks in a row use up an attempt.
const MAX_SETBACKS: u32 = 10;
const SETBACK_BACKOFF: TimeDelta = TimeDelta::milliseconds(100);
const STALE_BACKOFF: TimeDelta = TimeDelta::milliseconds(250);
const MAX_BACKOFF: TimeDelta = TimeDelta::hours(1);
const MIN_SNOOZE: TimeDelta = TimeDelta::seconds(1);
const MAX_MESSAGE_BYTES: usize = 2000;

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FailureKind {
    /// Uses up an attempt. The task comes back after this delay, or else after the backoff.
    Retry(Option<TimeDelta>),
    /// Uses up an attempt. The task comes back after the backoff, or after this delay if that is longer.
    RetryNoSooner(TimeDelta),
    Snooze(TimeDelta),
    /// The task is not worth another attempt until someone has looked at it.
    Dead,
    Permanent,
    /// An interruption that is not the task's fault: a lock conflict or a lost connection.
    Setback,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind, message: crate::domain::excerpt(&message.to_string(), MAX_MESSAGE_BYTES) }
    }

    pub fn retry(message: impl ToString) -> Self {
        Self::new(FailureKind::Retry(None), message)
    }
}

/// A failure as a guest reports it.
#[derive(Debug, Clone)]
pub struct GuestFailure {
    /// An index into the tasks of the call.
    pub task: Option<usize>,
    pub failure: Failure,
}

/// How a run went for one task. The trigger's policy turns that into a [`Decision`].
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    /// The task did not run, or was rolled back through no fault of its own.
    Unfinished,
    Done,
    /// The task failed, and is known to be the cause.
    Failed(Failure),
    /// The task must run again in a batch of this size at the most.
    Split(usize),
    /// The task's row is locked or has changed since it was read.
    Stale,
}

impl Ending {
    /// The ending of each of `tasks` tasks after a failure that names none of them.
    pub fn shared(failure: Failure, tasks: usize) -> Self {
        match failure.kind {
            FailureKind::Snooze(_) => Self::Failed(failure),
            _ if tasks <= 1 => Self::Failed(failure),
            _ => Self::Split(tasks.div_ceil(SPLIT)),
        }
    }
}

/// What to store about a task after a run.
#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub outcome: Outcome,
    /// The task's new standing, if it is kept and has changed.
    pub standing: Option<Standing>,
    /// Why the task has failed, if it has.
    pub error: Option<String>,
}

impl Decision {
    fn of(outcome: Outcome) -> Self {
        Self { outcome, standing: None, error: None }
    }

    /// The task runs again, in a smaller batch or once its row is free.
    fn deferred(standing: Standing) -> Self {
        Self { standing: Some(standing), ..Self::of(Outcome::Repeated) }
    }

    fn failed(error: String) -> Self {
        Self { error: Some(error), ..Self::of(Outcome::Failed) }
    }

    /// Whether the task is over.
    pub fn is_final(&self) -> bool {
        matches!(self.outcome, Outcome::Succeeded | Outcome::Failed)
    }
}

/// Decides about each task. An event cannot move ahead of an unfinished one with the same key.
pub fn decide(trigger: &Trigger, tasks: &[Task], endings: Vec<Ending>, now: Timestamp) -> Vec<Decision> {
    let policy = trigger.policy();
    let mut unfinished_keys = HashSet::new();
    let decisions = tasks.iter().zip(endings).map(|(task, ending)| {
        let key = task.key.as_deref().filter(|_| trigger.is_ordered());
        let ending = match ending {
            Ending::Failed(_) if key.is_some_and(|key| unfinished_keys.contains(key)) => Ending::Split(1),
            ending => ending,
        };
        let is_tick = trigger.source().is_ticking() && task.key.is_none();
        let rules = RetryRules { is_tick, policy, now };
        let decision = rules.decide(task.standing.clone(), ending);
        if !decision.is_final() {
            unfinished_keys.extend(key);
        }
        decision
    });
    decisions.collect()
}

struct RetryRules {
    /// The task is a tick, whose retry is the next tick. One that was run by hand is not.
    is_tick: bool,
    policy: Policy,
    now: Timestamp,
}

impl RetryRules {
    fn decide(&self, standing: Standing, ending: Ending) -> Decision {
        match ending {
            Ending::Unfinished => Decision::of(Outcome::Repeated),
            Ending::Done => Decision::of(Outcome::Succeeded),
            Ending::Failed(failure) => self.after_failure(standing, failure),
            Ending::Split(limit) => Decision::deferred(Standing { batch_limit: u32::try_from(limit).ok(), ..standing }),
            Ending::Stale => {
                let due_at = Some(self.now + STALE_BACKOFF);
                Decision::deferred(Standing { due_at, planned_at: Some(self.now), ..standing })
            }
        }
    }

    fn after_failure(&self, mut standing: Standing, Failure { kind, message }: Failure) -> Decision {
        let setbacks = standing.setbacks + 1;
        standing.setbacks = 0;
        let delay = match kind {
            FailureKind::Permanent => return Decision::failed(message),
            FailureKind::Snooze(delay) => Some(delay.max(MIN_SNOOZE)),
            FailureKind::Setback if setbacks < MAX_SETBACKS => {
                standing.setbacks = setbacks;
                Some(backoff(SETBACK_BACKOFF, setbacks.min(6)))
            }
            _ if self.is_tick => return Decision::failed(message),
            _ => {
                standing.attempts += 1;
                self.retry_delay(kind, standing.attempts)
            }
        };
        let (outcome, state) = match delay {
            Some(_) => (Outcome::Retrying, State::Pending),
            None => (Outcome::Dead, State::Dead),
        };
        let due_at = delay.map(|delay| self.now + delay);
        let standing = Standing { state, due_at, planned_at: Some(self.now), error: Some(message.clone()), ..standing };
        Decision { outcome, standing: Some(standing), error: Some(message) }
    }

    /// How long a task waits once it has used up so many attempts. `None` if it gets no other.
    fn retry_delay(&self, kind: FailureKind, attempts: u32) -> Option<TimeDelta> {
        let backoff = backoff(self.policy.backoff.delta(), attempts);
        match kind {
            _ if attempts >= self.policy.attempts => None,
            FailureKind::Dead => None,
            FailureKind::Retry(Some(named)) => Some(named),
            FailureKind::RetryNoSooner(least) => Some(backoff.max(least)),
            _ => Some(backoff),
        }
    }
}

/// The delay before a retry. It doubles with each failure, and up to a quarter is added so that retries spread out.
fn backoff(first: TimeDelta, failures: u32) -> TimeDelta {
    let doublings = (failures - 1).min(30);
    let doubled = first.checked_mul(1 << doublings);
    let delay = doubled.map_or(MAX_BACKOFF, |delay| delay.min(MAX_BACKOFF));
    let jitter_millis = fastrand::i64(0..=delay.num_milliseconds() / 4);
    delay + TimeDelta::milliseconds(jitter_millis)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::trigger::{Declaration, Delivery, Source, settings::Settings};

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    /// The standings that a timer goes through while it keeps failing in one way.
    fn standings_after(kind: FailureKind, failures: usize) -> Vec<Standing> {
        let timer = Declaration {
            job: None,
            name: "timer".into(),
            source: Source::Timer,
            delivery: Delivery::Each,
            calls_http: false,
            settings: Settings::default(),
        };
        let rules = RetryRules { is_tick: false, policy: timer.settings.policy(&timer), now: NOW };
        let next = |standing: &Standing| rules.after_failure(standing.clone(), Failure::new(kind, "no")).standing;
        let first = Standing::new(State::Pending, Some(NOW));
        std::iter::successors(Some(first), next).skip(1).take(failures).collect()
    }

    #[test]
    fn retries_back_off_until_the_task_is_dead() {
        let standings = standings_after(FailureKind::Retry(None), 10);
        for (index, standing) in standings[..9].iter().enumerate() {
            let least = 1000 << index;
            assert!((least..=least * 5 / 4).contains(&standing.due_at.unwrap().timestamp_millis()));
        }
        assert_eq!((standings[9].state, standings[9].due_at), (State::Dead, None));
    }

    #[test]
    fn only_the_tenth_setback_in_a_row_uses_up_an_attempt() {
        let standings = standings_after(FailureKind::Setback, 11);
        let attempts: Vec<_> = standings.iter().map(|standing| standing.attempts).collect();
        assert_eq!(attempts, [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1]);
    }

    #[test]
    fn a_snooze_is_free_and_lasts_a_second_or_more() {
        let last = standings_after(FailureKind::Snooze(TimeDelta::zero()), 50).pop().unwrap();
        assert_eq!((last.attempts, last.due_at), (0, Some(NOW + MIN_SNOOZE)));
    }

    #[test]
    fn splitting_always_ends_with_one_task() {
        for mut tasks in [2, 9, 100, 10_000] {
            while let Ending::Split(smaller) = Ending::shared(Failure::retry("trap"), tasks) {
                assert!((1..tasks).contains(&smaller));
                tasks = smaller;
            }
            assert_eq!(tasks, 1);
        }
    }
}
