//! When a schedule's occurrences are, whatever is then done about them.

use chrono::{NaiveDate, TimeDelta};
use itertools::{Either, Itertools};

use super::cron::Cron;
use crate::domain::time::{Timestamp, zone::Zone};

/// The pattern of a schedule's occurrences.
///
/// In the methods, `grid` is any instant on a fixed interval's grid, and means nothing to a cron.
#[derive(Debug, Clone, PartialEq)]
pub enum Rhythm {
    Cron(Cron),
    /// A fixed rate. Without an anchor, the cursor keeps the grid by always lying on it.
    Rate {
        every: TimeDelta,
        anchor: Option<Timestamp>,
    },
    /// A fixed delay. Its cursor is the end of the last run, and is empty while a tick is under way.
    Delay(TimeDelta),
}

#[derive(Debug, Clone, Copy)]
pub struct Occurrence {
    pub at: Timestamp,
    /// A cron's wall-clock date. A firing that a gap has moved past midnight still belongs to the day before.
    meant_for: Option<NaiveDate>,
}

impl Occurrence {
    pub fn at(at: Timestamp) -> Self {
        Self { at, meant_for: None }
    }

    pub fn date(self, zone: &Zone) -> NaiveDate {
        self.meant_for.unwrap_or_else(|| zone.local(self.at).date())
    }
}

struct Grid {
    origin: Timestamp,
    step: i64,
}

impl Grid {
    /// The number of the last point that is not after `at`.
    fn index(&self, at: Timestamp) -> i64 {
        (at.timestamp_micros() - self.origin.timestamp_micros()).div_euclid(self.step)
    }

    fn point(&self, index: i64) -> Timestamp {
        self.origin + TimeDelta::microseconds(index * self.step)
    }
}

impl Rhythm {
    fn shape(&self, grid: Timestamp) -> Either<&Cron, Grid> {
        let (every, origin) = match *self {
            Self::Cron(ref cron) => return Either::Left(cron),
            Self::Rate { every, anchor } => (every, anchor.unwrap_or(grid)),
            Self::Delay(every) => (every, grid),
        };
        let step = every.num_microseconds().expect("a period is a century at the most");
        Either::Right(Grid { origin, step })
    }

    /// The occurrences strictly after an instant.
    pub fn after(&self, grid: Timestamp, after: Timestamp) -> impl Iterator<Item = Occurrence> {
        self.shape(grid).map_either(
            move |cron| {
                cron.after(after).map(|firing| Occurrence { at: firing.at, meant_for: Some(firing.wall.date()) })
            },
            move |grid| (grid.index(after) + 1..).map(move |index| Occurrence::at(grid.point(index))),
        )
    }

    /// How many occurrences lie after `after`, up to `until`.
    pub fn count(&self, grid: Timestamp, after: Timestamp, until: Timestamp) -> u64 {
        match self.shape(grid) {
            Either::Left(cron) => cron.count(after, until),
            Either::Right(grid) => (grid.index(until) - grid.index(after)).unsigned_abs(),
        }
    }

    /// The last `count` occurrences after `after`, up to `until`. The search looks back through ever wider
    /// windows, so a long outage costs no more than a short one.
    pub fn last(&self, grid: Timestamp, after: Timestamp, until: Timestamp, count: usize) -> Vec<Occurrence> {
        let mut window = TimeDelta::seconds(1);
        loop {
            let from = after.max(until - window);
            let mut found = self.after(grid, from).take_while(|occurrence| occurrence.at <= until).collect_vec();
            if found.len() >= count || from == after {
                return found.split_off(found.len().saturating_sub(count));
            }
            window = window * 4;
        }
    }

    /// A cursor that has everything up to `now` behind it.
    pub fn cursor_at(&self, cursor: Timestamp, now: Timestamp) -> Timestamp {
        let advanced = match self.shape(cursor) {
            Either::Left(_) => now,
            Either::Right(grid) => grid.point(grid.index(now)),
        };
        // The database's clock may have been set back.
        advanced.max(cursor)
    }
}
