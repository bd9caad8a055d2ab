//! Turns the passing of time into tasks.
//!
//! A schedule's whole state is its **cursor**: the instant up to which every occurrence has become
//! a task or a record of a skip. The cursor moves in the transaction that writes them, so nothing
//! can double or drop an occurrence.

use chrono::TimeDelta;

use super::time::Timestamp;

#[derive(Debug, Clone, PartialEq)]
pub enum Schedule {
    FixedRate(TimeDelta),
    /// Its cursor is the end of the last run, and is empty while a tick is under way.
    FixedDelay(TimeDelta),
}

/// A schedule's unfinished tasks.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub running: u64,
    pub waiting: u64,
}

/// Consecutive occurrences that will not run.
#[derive(Debug, PartialEq)]
pub struct Skip {
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
    pub reason: &'static str,
}

#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub due: Vec<Timestamp>,
    pub skips: Vec<Skip>,
    pub cursor: Option<Timestamp>,
}

impl Schedule {
    /// When there is next something to plan.
    pub fn next(&self, cursor: Option<Timestamp>) -> Option<Timestamp> {
        let (Self::FixedRate(every) | Self::FixedDelay(every)) = self;
        Some(cursor? + *every)
    }

    /// Accounts for the occurrences after the cursor, up to now.
    pub fn plan(&self, cursor: Option<Timestamp>, load: Load, now: Timestamp) -> Plan {
        let mut plan = Plan { cursor, ..Plan::default() };
        let Some(first) = self.next(cursor) else {
            plan.cursor = (load.running + load.waiting == 0).then_some(now);
            return plan;
        };
        match *self {
            _ if first > now => {}
            Self::FixedDelay(_) => plan = Plan { due: vec![first], ..Plan::default() },
            Self::FixedRate(every) => {
                let step = every.num_microseconds().unwrap_or(i64::MAX);
                let missed = (now.timestamp_micros() - first.timestamp_micros()) / step;
                let latest = first + TimeDelta::microseconds(missed * step);
                if missed > 0 {
                    plan.skips.push(Skip {
                        first,
                        last: latest - every,
                        count: missed.unsigned_abs(),
                        reason: "missed",
                    });
                }
                if load.waiting > 0 {
                    plan.skips.push(Skip { first: latest, last: latest, count: 1, reason: "overlap" });
                } else {
                    plan.due.push(latest);
                }
                plan.cursor = Some(latest);
            }
        }
        plan
    }
}
