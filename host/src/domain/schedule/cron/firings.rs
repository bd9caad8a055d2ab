//! Turns an expression's wall-clock times into instants, through a zone's clock changes.

use chrono::{NaiveDateTime, NaiveTime, SubsecRound, TimeDelta};
use serde::{Deserialize, Serialize};

use super::Expression;
use crate::domain::time::{
    Timestamp,
    zone::{Resolved, Zone},
};

const SECOND: TimeDelta = TimeDelta::seconds(1);
/// No clock change is longer.
const DAY: TimeDelta = TimeDelta::days(1);

/// What a fixed time of day does when the clocks jump over it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnGap {
    /// Fire once, when the gap ends
    #[default]
    Shift,
    /// Do not fire
    Skip,
}

/// When a fixed time of day fires if the clocks show it twice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnRepeat {
    #[default]
    First,
    Second,
    Both,
}

/// An expression in a zone.
#[derive(Debug, Clone, PartialEq)]
pub struct Cron {
    pub(super) expression: Expression,
    pub zone: Zone,
    on_gap: OnGap,
    on_repeat: OnRepeat,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Firing {
    pub at: Timestamp,
    /// The wall-clock time that the firing stands for, which after a gap is not what the clocks show.
    pub wall: NaiveDateTime,
}

impl Cron {
    /// Puts an expression in a zone. The expression's own zone, if it has one, comes before `zone`.
    pub fn new(expression: Expression, zone: Option<Zone>, on_gap: Option<OnGap>, on_repeat: Option<OnRepeat>) -> Self {
        let zone = expression.zone.clone().or(zone).unwrap_or(Zone::UTC);
        let (on_gap, on_repeat) = match expression.follows_elapsed_time {
            true => (OnGap::Skip, OnRepeat::Both),
            false => (on_gap.unwrap_or_default(), on_repeat.unwrap_or_default()),
        };
        Self { expression, zone, on_gap, on_repeat }
    }

    /// The firings strictly after an instant.
    pub fn after(&self, after: Timestamp) -> impl Iterator<Item = Firing> {
        std::iter::successors(self.next(after), |last| self.next(last.at))
    }

    /// The first firing strictly after an instant.
    ///
    /// Between two clock changes, wall-clock time rises with real time. So the search goes from
    /// one change to the next, and its answer cannot depend on where it began.
    pub fn next(&self, after: Timestamp) -> Option<Firing> {
        let mut from = after.trunc_subsecs(0) + SECOND;
        loop {
            let local = self.zone.local(from);
            let unmoved = self.zone.local(from - SECOND) + SECOND;
            if self.on_gap == OnGap::Shift
                && unmoved < local
                && let Some(wall) = self.expression.wall_time_from(unmoved).filter(|&wall| wall < local)
            {
                return Some(Firing { at: from, wall });
            }
            let found = self.expression.wall_time_from(local).map(|wall| Firing { at: from + (wall - local), wall });
            // Even after the last match, the clocks may go back to it.
            let horizon = found.map_or(from + DAY, |firing| firing.at);
            from = match self.zone.next_change(from).filter(|&change| change <= horizon) {
                Some(change) => change,
                None if self.is_chosen(found?) => return found,
                None => found?.at + SECOND,
            };
        }
    }

    fn is_chosen(&self, firing: Firing) -> bool {
        match (self.on_repeat, self.zone.resolve(firing.wall)) {
            (OnRepeat::First, Resolved::Twice(chosen, _)) | (OnRepeat::Second, Resolved::Twice(_, chosen)) => {
                firing.at == chosen
            }
            _ => true,
        }
    }

    /// How many firings lie after `after`, up to `until`. Ordinary days are counted whole.
    pub fn count(&self, mut after: Timestamp, until: Timestamp) -> u64 {
        let mut count = 0;
        while let Some(firing) = self.next(after).filter(|firing| firing.at <= until) {
            let midnight = firing.at - (firing.wall.time() - NaiveTime::MIN);
            let whole_day = after < midnight && midnight + DAY <= until;
            let ordinary =
                whole_day && self.zone.next_change(midnight - DAY).is_none_or(|change| change > midnight + DAY * 2);
            if ordinary {
                count += self.expression.times_a_day();
                after = midnight + DAY - SECOND;
            } else {
                count += 1;
                after = firing.at;
            }
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use itertools::Itertools;

    use super::*;

    /// Zones with changes of an hour, half an hour and a day, at midnight and not, each with a year to look in.
    const ZONES: [(&str, i32); 7] = [
        ("Europe/Paris", 2024),
        ("America/New_York", 2024),
        ("Australia/Lord_Howe", 2024),
        ("America/Havana", 2024),
        ("America/Santiago", 2024),
        ("America/Nuuk", 2024),
        ("Pacific/Apia", 2011),
    ];

    /// A schedule, and an instant a little before a clock change.
    fn random_case(random: &mut Rng) -> (String, Cron, Timestamp) {
        let mut pick = |choices: &[&'static str]| *random.choice(choices).unwrap();
        let minute = pick(&["0", "30", "0,15,45", "*/20", "10-50/20"]);
        let hour = pick(&["*", "*/2", "0", "1", "2", "23", "0-3", "0-23", "1,2,3"]);
        let date = pick(&["*", "*", "*/2", "L,1-9"]);
        let weekday = pick(&["*", "*", "SUN", "SAT-MON"]);
        let text = format!("{minute} {hour} {date} * {weekday}");
        let (zone, year) = random.choice(ZONES).unwrap();
        let zone: Zone = zone.parse().unwrap();
        let in_year = format!("{year}-{:02}-01T00:00:00Z", random.choice([1, 6, 12]).unwrap());
        let change = zone.next_change(in_year.parse().unwrap()).unwrap();
        let start = change - TimeDelta::minutes(random.i64(0..3000));
        let on_gap = random.choice([OnGap::Shift, OnGap::Skip]);
        let on_repeat = random.choice([OnRepeat::First, OnRepeat::Second, OnRepeat::Both]);
        let case = format!("{text} in {zone} with ({on_gap:?}, {on_repeat:?}) from {start}");
        let expression = Expression::parse(&text, None).unwrap();
        let cron = Cron::new(expression, Some(zone), on_gap, on_repeat);
        (case, cron, start)
    }

    #[test]
    fn firings_strictly_increase_and_do_not_depend_on_the_start() {
        let random = &mut Rng::with_seed(3);
        for _ in 0..500 {
            let (case, cron, start) = random_case(random);
            let firings = cron.after(start).take(80).collect_vec();
            assert!(firings[0].at > start && firings.is_sorted_by(|a, b| a.at < b.at), "{case}");
            for (earlier, later) in firings.iter().tuple_windows() {
                let between = TimeDelta::milliseconds(random.i64(0..(later.at - earlier.at).num_milliseconds()));
                assert_eq!(cron.next(earlier.at + between), Some(*later), "{case}");
            }
        }
    }

    #[test]
    fn firings_are_what_resolving_every_wall_time_gives() {
        let random = &mut Rng::with_seed(4);
        for _ in 0..200 {
            let (case, cron, start) = random_case(random);
            let end = start + DAY * 4;
            let days = (start - DAY * 2).date_naive().iter_days().take(9);
            let dates = days.filter(|&date| cron.expression.fires_on(date));
            let walls =
                dates.flat_map(|date| cron.expression.times_from(NaiveTime::MIN).map(move |time| date.and_time(time)));
            let resolved = walls.flat_map(|wall| match (cron.zone.resolve(wall), cron.on_repeat) {
                (Resolved::Once(at), _)
                | (Resolved::Twice(at, _), OnRepeat::First)
                | (Resolved::Twice(_, at), OnRepeat::Second) => vec![at],
                (Resolved::Twice(first, second), OnRepeat::Both) => vec![first, second],
                (Resolved::Gap { end, .. }, _) => Vec::from_iter((cron.on_gap == OnGap::Shift).then_some(end)),
            });
            let expected = resolved.filter(|&at| start < at && at <= end).sorted().dedup().collect_vec();
            let found = cron.after(start).map(|firing| firing.at).take_while(|&at| at <= end).collect_vec();
            assert_eq!(found, expected, "{case}");
        }
    }

    #[test]
    fn counting_by_days_agrees_with_listing() {
        let random = &mut Rng::with_seed(5);
        for _ in 0..100 {
            let (case, cron, start) = random_case(random);
            let end = start + TimeDelta::minutes(random.i64(0..15_000));
            let start = start - DAY * 5;
            let listed = cron.after(start).take_while(|firing| firing.at <= end).count() as u64;
            assert_eq!(cron.count(start, end), listed, "{case}");
        }
    }
}
