//! Cron expressions, with the meaning that they have where they come from.
//!
//! An expression is a set of wall-clock times, found here without any zone. [`firings`] turns those
//! into instants.

mod days;
mod field;
mod firings;
mod parse;
pub mod preview;
mod words;

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use serde::{Deserialize, Serialize};

pub use self::firings::{Cron, Firing, OnGap, OnRepeat};
use crate::domain::{Invalid, require, time::zone::Zone};

/// Every pattern of dates and weekdays recurs within this many years, even across 2100.
const LONGEST_WAIT: i32 = 41;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, clap::ValueEnum, utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Dialect {
    /// Five fields, as in crontab and Kubernetes
    Unix,
    /// Six fields, with seconds first
    Spring,
    /// Six or seven fields, where Sunday is 1
    Quartz,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Expression {
    dialect: Dialect,
    /// The zone that a `CRON_TZ=` prefix names.
    pub zone: Option<Zone>,
    /// Seconds, minutes and hours, on the one date [`Expression::ANY_DAY`].
    times: Box<::cron::Schedule>,
    days: days::Days,
    months: BTreeSet<u32>,
    years: Option<BTreeSet<u32>>,
    /// The expression means "every so often" and not "at this time of day", so clock changes do not move it.
    follows_elapsed_time: bool,
}

impl Expression {
    /// Refuses a second zone that is not the one which the expression names.
    pub fn check_zone(&self, other: Option<&Zone>) -> Result<(), Invalid> {
        if let Some((own, other)) = self.zone.as_ref().zip(other) {
            require!(own == other, "the expression names the zone {own}, and `zone` is {other}: keep one of them");
        }
        Ok(())
    }

    /// The only date that the `cron` crate is asked about: it is right about times of day, and wrong about days
    /// and zones.
    const ANY_DAY: NaiveDate = NaiveDate::from_ymd_opt(2000, 1, 1).unwrap();

    fn fires_on(&self, date: NaiveDate) -> bool {
        let in_year = |years: &BTreeSet<u32>| u32::try_from(date.year()).is_ok_and(|year| years.contains(&year));
        self.months.contains(&date.month()) && self.years.as_ref().is_none_or(in_year) && self.days.contain(date)
    }

    /// The times of day from `first` on.
    fn times_from(&self, first: NaiveTime) -> impl Iterator<Item = NaiveTime> {
        let before = Self::ANY_DAY.and_time(first).and_utc() - TimeDelta::seconds(1);
        self.times.after(&before).map(|at| at.time())
    }

    fn times_a_day(&self) -> u64 {
        use ::cron::TimeUnitSpec;
        u64::from(self.times.seconds().count() * self.times.minutes().count() * self.times.hours().count())
    }

    /// The first wall-clock time that matches, from the whole second `first` on.
    fn wall_time_from(&self, first: NaiveDateTime) -> Option<NaiveDateTime> {
        let listed = self.years.as_ref().and_then(BTreeSet::last).map(|&year| year.cast_signed());
        let last_year = listed.unwrap_or(first.year() + LONGEST_WAIT).min(9999);
        let days = first.date().iter_days().take_while(|date| date.year() <= last_year);
        let mut dates = days.filter(|&date| self.fires_on(date));
        dates.find_map(|date| {
            let from = if date == first.date() { first.time() } else { NaiveTime::MIN };
            self.times_from(from).next().map(|time| date.and_time(time))
        })
    }
}
