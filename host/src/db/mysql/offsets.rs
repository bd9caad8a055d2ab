//! A zone's rules as SQL. Many servers have no zone tables, and then `CONVERT_TZ` gives null.

use chrono::{NaiveDateTime, TimeDelta};
use itertools::Itertools;
use sea_query::{Expr, ExprTrait};

use crate::domain::time::{Timestamp, zone::Zone};

/// The rules are followed from 1900 to 2100. Outside those years, the nearest offset holds.
const FIRST: Timestamp = Timestamp::from_timestamp(-2_208_988_800, 0).unwrap();
const LAST: Timestamp = Timestamp::from_timestamp(4_102_444_800, 0).unwrap();

/// Converts between instants and local times, both in microseconds since 1970.
#[derive(Debug)]
pub struct Offsets {
    pub zone: Zone,
    /// The offsets in seconds, in their order.
    offsets: Vec<i64>,
    /// When each but the first begins.
    changes: Vec<Timestamp>,
}

impl Offsets {
    pub fn of(zone: &Zone) -> Self {
        let changes = std::iter::successors(zone.next_change(FIRST), |&at| zone.next_change(at));
        let changes = changes.take_while(|&at| at < LAST).collect_vec();
        let offsets = [FIRST].iter().chain(&changes).map(|&at| zone.offset(at).local_minus_utc().into()).collect();
        Self { zone: zone.clone(), offsets, changes }
    }

    /// An instant's local time, unless the clocks change within a day of it.
    pub fn local_if_steady(&self, at: Timestamp) -> Option<NaiveDateTime> {
        let [before, after] =
            [-1, 1].map(|days| self.changes.partition_point(|&change| change <= at + TimeDelta::days(days)));
        (before == after).then(|| at.naive_utc() + TimeDelta::seconds(self.offsets[before]))
    }

    pub fn to_local(&self, instant: Expr) -> Expr {
        let starts = self.changes.iter().map(|at| at.timestamp());
        instant.clone().add(self.offset(instant, starts))
    }

    /// A local time that the clocks skip or show twice gets its later meaning.
    pub fn to_instant(&self, local: Expr) -> Expr {
        let start = |(at, &offset): (&Timestamp, &i64)| (*at + TimeDelta::seconds(offset)).timestamp();
        let starts = self.changes.iter().zip(&self.offsets[1..]).map(start);
        local.clone().sub(self.offset(local, starts))
    }

    /// The offset at a time, in microseconds, given the seconds at which each but the first starts.
    fn offset(&self, micros: Expr, mut starts: impl Iterator<Item = i64>) -> Expr {
        let mut offsets = self.offsets.iter();
        if self.changes.is_empty() {
            return Expr::val(self.offsets[0] * 1_000_000);
        }
        // `INTERVAL` is a binary search.
        let search = format!("INTERVAL(FLOOR(CAST(? AS DECIMAL(20)) * 0.000001), {})", starts.join(","));
        Expr::cust_with_expr(format!("(CAST(ELT({search} + 1, {}) AS SIGNED) * 1000000)", offsets.join(",")), micros)
    }
}
