//! Decides what becomes of each task of a run.

use std::collections::HashSet;

use chrono::TimeDelta;

use super::{
    task::{Standing, State, Task},
    time::Timestamp,
    trigger::Trigger,
    trigger_settings::Policy,
};

/// A failed batch is split into this many.
const SPLIT: usize = 8;
/// Uncharged interruptions in a row after which a task is charged an attempt.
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
    /// Charged. Comes back after this delay, or else after the backoff.
    Retry(Option<TimeDelta>),
    /// Charged. Comes back after the backoff, or after this delay if that is longer.
    Deter(TimeDelta),
    Snooze(TimeDelta),
    /// Charged, and not worth another attempt until someone has looked at it.
    Dead,
    Permanent,
    /// No fault of the task's: a lock conflict or a lost connection.
    Setback,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl ToString) -> Self {
        Self { kind, message: super::excerpt(&message.to_string(), MAX_MESSAGE_BYTES) }
    }

    pub fn retry(message: impl ToString) -> Self {
        Self::new(FailureKind::Retry(None), message)
    }
}

/// How a run went for one task.
#[derive(Debug, Clone, PartialEq)]
pub enum Ending {
    /// It did not run, or was rolled back through no fault of its own.
    Unfinished,
    Done,
    /// It failed, and is known to be the cause.
    Failed(Failure),
    /// It must run again in a batch of this size at the most.
    Split(usize),
    /// Its row is locked or has changed since it was read.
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
pub enum Fate {
    Unchanged,
    Succeeded,
    /// It ends here, for this reason.
    Failed(String),
    /// It runs again in a smaller batch, or once its row is free.
    Deferred(Standing),
    /// It failed, and is to be retried or is dead.
    Troubled(Standing),
}

/// Gives each task its fate. An event cannot move ahead of an unfinished one with the same key.
pub fn decide(trigger: &Trigger, tasks: &[Task], endings: Vec<Ending>, now: Timestamp) -> Vec<Fate> {
    let (policy, mut unfinished_keys) = (trigger.policy(), HashSet::new());
    let fates = tasks.iter().zip(endings).map(|(task, ending)| {
        let key = task.key.as_deref().filter(|_| trigger.is_ordered());
        let ending = match ending {
            Ending::Failed(_) if key.is_some_and(|key| unfinished_keys.contains(key)) => Ending::Split(1),
            ending => ending,
        };
        let judge = Judge { is_tick: trigger.source().is_ticking() && task.key.is_none(), policy, now };
        let fate = judge.fate(task.standing.clone(), ending);
        if !matches!(fate, Fate::Succeeded | Fate::Failed(_)) {
            unfinished_keys.extend(key);
        }
        fate
    });
    fates.collect()
}

struct Judge {
    /// The next tick is its retry. That is not so for one that was run by hand.
    is_tick: bool,
    policy: Policy,
    now: Timestamp,
}

impl Judge {
    fn fate(&self, standing: Standing, ending: Ending) -> Fate {
        match ending {
            Ending::Unfinished => Fate::Unchanged,
            Ending::Done => Fate::Succeeded,
            Ending::Failed(failure) => self.after_failure(standing, failure),
            Ending::Split(limit) => Fate::Deferred(Standing { batch_limit: u32::try_from(limit).ok(), ..standing }),
            Ending::Stale => Fate::Deferred(Standing {
                due_at: Some(self.now + STALE_BACKOFF),
                planned_at: Some(self.now),
                ..standing
            }),
        }
    }

    fn after_failure(&self, mut standing: Standing, Failure { kind, message }: Failure) -> Fate {
        let setbacks = std::mem::take(&mut standing.setbacks) + 1;
        let delay = match kind {
            FailureKind::Permanent => return Fate::Failed(message),
            FailureKind::Snooze(delay) => Some(delay.max(MIN_SNOOZE)),
            FailureKind::Setback if setbacks < MAX_SETBACKS => {
                standing.setbacks = setbacks;
                Some(backoff(SETBACK_BACKOFF, setbacks.min(6)))
            }
            _ if self.is_tick => return Fate::Failed(message),
            charged => {
                standing.attempts += 1;
                let backoff = backoff(self.policy.backoff.delta(), standing.attempts);
                (standing.attempts < self.policy.attempts && charged != FailureKind::Dead).then(|| match charged {
                    FailureKind::Retry(Some(named)) => named,
                    FailureKind::Deter(least) => backoff.max(least),
                    _ => backoff,
                })
            }
        };
        Fate::Troubled(Standing {
            state: if delay.is_some() { State::Pending } else { State::Dead },
            due_at: delay.map(|delay| self.now + delay),
            planned_at: Some(self.now),
            error: Some(message),
            ..standing
        })
    }
}

/// Doubles with each failure, and adds up to a quarter so that retries spread out.
fn backoff(first: TimeDelta, failures: u32) -> TimeDelta {
    let doubled = first.checked_mul(1 << (failures - 1).min(30));
    let delay = doubled.map_or(MAX_BACKOFF, |delay| delay.min(MAX_BACKOFF));
    delay + TimeDelta::milliseconds(fastrand::i64(0..=delay.num_milliseconds() / 4))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{
        trigger::{Declaration, Delivery, Source},
        trigger_settings::Settings,
    };

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    /// The standings that a timer goes through while it keeps failing in one way.
    fn career(kind: FailureKind, failures: usize) -> Vec<Standing> {
        let (source, settings) = (Source::Timer, Settings::default());
        let timer = Declaration { name: "timer".into(), source, delivery: Delivery::Each, calls_http: false, settings };
        let judge = Judge { is_tick: false, policy: timer.settings.policy(&timer), now: NOW };
        let next = |standing: &Standing| match judge.after_failure(standing.clone(), Failure::new(kind, "no")) {
            Fate::Troubled(standing) => Some(standing),
            _ => None,
        };
        std::iter::successors(Some(Standing::new(State::Pending, Some(NOW))), next).skip(1).take(failures).collect()
    }

    #[test]
    fn retries_back_off_until_the_task_is_dead() {
        let career = career(FailureKind::Retry(None), 10);
        for (index, standing) in career[..9].iter().enumerate() {
            let least = 1000 << index;
            assert!((least..=least * 5 / 4).contains(&standing.due_at.unwrap().timestamp_millis()));
        }
        assert_eq!((career[9].state, career[9].due_at), (State::Dead, None));
    }

    #[test]
    fn only_the_tenth_setback_in_a_row_is_charged() {
        let attempts: Vec<_> = career(FailureKind::Setback, 11).iter().map(|standing| standing.attempts).collect();
        assert_eq!(attempts, [0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1]);
    }

    #[test]
    fn a_snooze_is_free_and_lasts_a_second_or_more() {
        let last = career(FailureKind::Snooze(TimeDelta::zero()), 50).pop().unwrap();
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
