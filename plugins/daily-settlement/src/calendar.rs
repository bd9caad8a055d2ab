//! Fits a day between the days that have been settled, so that no instant is in two days or between two.
//!
//! Each day may have been settled in another zone, and in any order. A settled day never changes, so the new day gives
//! way: it grows, shrinks or is empty.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tickhost_sdk::{
    chrono::{Days, NaiveDate},
    prelude::*,
};

/// How far from a day the settled days can affect it.
/// Zones are less than two days apart, so a change of zone skips or overlaps two dates at the most.
const NEARBY: Days = Days::new(3);

/// The time that a day's row covers, from `start` up to but not including `end`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// The schedule's zone when the day was settled.
    pub zone: Zone,
    pub start: Instant,
    pub end: Instant,
}

/// Settled days, by date.
#[derive(Debug, Default)]
pub struct Calendar(pub BTreeMap<NaiveDate, Span>);

/// The dates that a calendar must know of before `day` can be added to it.
pub fn nearby(day: NaiveDate) -> impl Iterator<Item = NaiveDate> {
    (day - NEARBY).iter_days().take_while(move |&date| date <= day + NEARBY)
}

impl Calendar {
    /// The dates to settle, in order: those just before `day` that a change of zone has skipped, and then `day`.
    pub fn due(&self, day: NaiveDate, zone: &Zone) -> Vec<NaiveDate> {
        let first = match self.0.range(..day).next_back() {
            Some((&previous, span)) if span.zone != *zone => previous + Days::new(1),
            _ => day,
        };
        first.iter_days().take_while(|&date| date <= day).collect()
    }

    /// Adds a day, and returns what it covers. `local` runs from midnight to midnight in the day's own zone.
    pub fn add(&mut self, day: NaiveDate, local: Span) -> Span {
        let earliest = self.0.range(..day).next_back().map_or(Instant::MIN_UTC, |(_, before)| before.end);
        let latest = self.0.range(day..).next().map_or(Instant::MAX_UTC, |(_, after)| after.start);
        let clamp_to_unsettled = |midnight: Instant| midnight.min(latest).max(earliest);

        let day_before = self.0.get(&(day - Days::new(1)));
        let day_after = self.0.get(&(day + Days::new(1)));
        let span = Span {
            zone: local.zone,
            start: day_before.map_or(clamp_to_unsettled(local.start), |before| before.end),
            end: day_after.map_or(clamp_to_unsettled(local.end), |after| after.start),
        };
        self.0.insert(day, span.clone());
        span
    }
}

#[cfg(test)]
mod tests {
    use tickhost_sdk::chrono::{NaiveTime, TimeDelta};

    use super::*;

    /// Hours east of UTC, from the westmost zone to the eastmost.
    const OFFSETS: [i64; 6] = [-12, -11, -5, 0, 9, 14];
    const DAYS: usize = 12;

    /// A linear congruential generator, so that a failure can be repeated from its seed.
    struct Random(u64);

    impl Random {
        fn below(&mut self, bound: usize) -> usize {
            self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (self.0 >> 33) as usize % bound
        }
    }

    fn january(day: u32) -> NaiveDate {
        NaiveDate::from_ymd_opt(2030, 1, day).unwrap()
    }

    fn local(day: NaiveDate, offset: i64) -> Span {
        let start = day.and_time(NaiveTime::MIN).and_utc() - TimeDelta::hours(offset);
        Span { zone: Zone::named(&offset.to_string()), start, end: start + TimeDelta::days(1) }
    }

    /// Settles a day as the plugin does, knowing only the days nearby.
    fn settle(all: &mut Calendar, day: NaiveDate, offset: i64) {
        if all.0.contains_key(&day) {
            return;
        }
        let known = nearby(day).filter_map(|date| Some((date, all.0.get(&date)?.clone())));
        let mut calendar = Calendar(known.collect());
        for date in calendar.due(day, &local(day, offset).zone) {
            let span = calendar.add(date, local(date, offset));
            assert!(all.0.insert(date, span).is_none(), "{date} is settled twice");
        }
    }

    #[test]
    fn days_tile_time_in_any_order_and_any_zones() {
        for seed in 0..2000 {
            let mut random = Random(seed);
            let mut all = Calendar::default();
            let mut left: Vec<_> = january(1).iter_days().take(DAYS).collect();
            while !left.is_empty() {
                let day = left.swap_remove(random.below(left.len()));
                settle(&mut all, day, OFFSETS[random.below(OFFSETS.len())]);
            }

            let spans: Vec<_> = all.0.values().collect();
            assert_eq!(spans.len(), DAYS, "seed {seed}");
            assert!(spans.iter().all(|span| span.start <= span.end), "seed {seed}: {all:#?}");
            assert!(spans.windows(2).all(|pair| pair[0].end == pair[1].start), "seed {seed}: {all:#?}");
        }
    }

    #[test]
    fn in_one_zone_each_day_is_local_and_a_date_that_is_left_out_stays_out() {
        let mut all = Calendar::default();
        let days = [5, 1, 3, 2].map(january);
        for day in days {
            settle(&mut all, day, 9);
        }
        assert_eq!(all.0, BTreeMap::from(days.map(|day| (day, local(day, 9)))));
    }

    #[test]
    fn the_dates_that_a_change_of_zone_skips_are_settled_with_the_next() {
        let mut all = Calendar::default();
        settle(&mut all, january(1), -12);
        settle(&mut all, january(4), 14);

        let hours: Vec<_> = all.0.values().map(|span| (span.end - span.start).num_hours()).collect();
        assert_eq!(hours, [24, 0, 22, 24]);
    }
}
