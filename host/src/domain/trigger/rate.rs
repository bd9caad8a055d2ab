//! Rate limits.

use std::{fmt, str::FromStr};

use chrono::TimeDelta;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::domain::{Invalid, invalid, require, time::Period};

/// A run takes about this much of a rate at once, so that tasks are spread evenly.
const STEP: TimeDelta = TimeDelta::milliseconds(100);

/// So many tasks in so much time, as `100/s` or `20/5m`.
#[derive(Debug, Clone, Copy, PartialEq, SerializeDisplay, DeserializeFromStr)]
pub struct Rate {
    tasks: u32,
    per: Period,
}

impl Rate {
    pub fn new(tasks: u32, per: Period) -> Result<Self, Invalid> {
        require!(tasks > 0, "a rate must allow a task: to stop a trigger, pause it");
        require!((Period::millis(1)..=Period::seconds(86_400)).contains(&per), "a rate's time must be from 1ms to 1d");
        Ok(Self { tasks, per })
    }

    /// The most tasks for one run.
    pub fn step(self) -> u32 {
        let per_seconds = self.per.delta().as_seconds_f64();
        let tasks_in_step = f64::from(self.tasks) * STEP.as_seconds_f64() / per_seconds;
        (tasks_in_step as u32).max(1)
    }

    /// How long no run may start after one that took so many tasks.
    pub fn rest_after(self, tasks: usize) -> TimeDelta {
        let per_micros = self.per.delta().as_seconds_f64() * 1e6;
        let rest_micros = per_micros * tasks as f64 / f64::from(self.tasks);
        TimeDelta::microseconds(rest_micros.ceil() as i64)
    }
}

impl FromStr for Rate {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let parsed = text.split_once('/').and_then(|(tasks, per)| {
            let tasks: u32 = tasks.trim().parse().ok()?;
            // A bare unit, as in `100/s`, means one of that unit.
            let per = Period::from_str(per).or_else(|_| Period::from_str(&format!("1{}", per.trim()))).ok()?;
            Some((tasks, per))
        });
        let (tasks, per) = parsed.ok_or_else(|| invalid!("`{text}` is not a rate such as 100/s, 600/m or 20/5m"))?;
        Self::new(tasks, per)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.tasks, self.per)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_rates_as_people_type_them() {
        for (text, step, millis) in [("100/s", 10, 100), ("600 / minute", 1, 100), ("20/5m", 1, 15_000)] {
            let rate: Rate = text.parse().unwrap();
            assert_eq!((rate.step(), rate.rest_after(step as usize).num_milliseconds()), (step, millis), "{text}");
            assert_eq!(rate.to_string().parse(), Ok(rate));
        }
        for text in ["100", "100/5", "0/s", "1/0s", "1/"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
