//! From the time in a deadline's row to the time at which it is due, and back.

use chrono::{NaiveDate, NaiveTime, TimeDelta};

use super::settings::Settings;
use crate::domain::{
    time,
    time::{Timestamp, zone::Zone},
};

/// The settings that turn a row's time into a due time. A date column's time is its midnight in UTC. So
/// the zone and the offset are no part of a task's identity, and changing them delivers nothing twice.
#[derive(Debug, Clone, Default)]
pub struct Timing {
    offset: TimeDelta,
    /// For a date column: where its days start.
    pub zone: Option<Zone>,
    since: Option<Timestamp>,
}

impl Timing {
    pub fn new(settings: &Settings) -> Self {
        let offset = settings.offset.unwrap_or_default().delta();
        Self { offset, zone: settings.zone.clone(), since: settings.since }
    }

    pub fn time_of(date: NaiveDate) -> Timestamp {
        date.and_time(NaiveTime::MIN).and_utc()
    }

    pub fn due(&self, time: Timestamp) -> Timestamp {
        let start = self.zone.as_ref().map_or(time, |zone| zone.start_of(time.date_naive()));
        start + self.offset
    }

    /// Whether a row with this time is to be delivered at all.
    pub fn includes(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| self.due(time) >= since)
    }

    /// The latest time that is due by `at`.
    pub fn latest_by(&self, at: Timestamp) -> Timestamp {
        let time = (at - self.offset).max(time::EARLIEST);
        self.zone.as_ref().map_or(time, |zone| Self::time_of(zone.local(time).date()))
    }

    /// The earliest time that is included, and due at `floor` or later.
    pub fn earliest_from(&self, floor: Option<Timestamp>) -> Timestamp {
        let Some(floor) = floor.max(self.since) else { return time::EARLIEST };
        let time = self.latest_by(floor);
        if self.due(time) < floor { time + TimeDelta::days(1) } else { time }
    }
}
