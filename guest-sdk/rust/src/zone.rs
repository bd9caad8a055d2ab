//! Local times, by the host's zone rules.

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime};
use serde::{Deserialize, Serialize};

use crate::{Error, Instant, Result, bindings::wit::time, value::instant};

/// A time zone, by its IANA name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Zone(String);

/// When a zone's clocks show a local time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Resolved {
    /// At one instant, as on most days.
    Once(Instant),
    /// At two instants, before and after the clocks go back.
    Twice(Instant, Instant),
    /// Never: the clocks jump over it, at this instant.
    Skipped(Instant),
}

impl Zone {
    /// A zone such as `Europe/Paris`. If the host does not know it, the conversions fail.
    pub fn named(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// The zone's IANA name.
    pub fn name(&self) -> &str {
        &self.0
    }

    /// What the zone's clocks show at an instant.
    pub fn local(&self, at: Instant) -> Result<DateTime<FixedOffset>> {
        let seconds = time::offset(&self.0, at.timestamp_micros()).map_err(Error::from_host)?;
        let offset = FixedOffset::east_opt(seconds).expect("no zone is a day from UTC");
        Ok(at.with_timezone(&offset))
    }

    /// When the zone's clocks show a local time.
    pub fn resolve(&self, local: NaiveDateTime) -> Result<Resolved> {
        let local_micros = local.and_utc().timestamp_micros();
        let resolved = time::resolve(&self.0, local_micros).map_err(Error::from_host)?;
        Ok(match resolved {
            time::Resolved::Once(at) => Resolved::Once(instant(at)),
            time::Resolved::Twice((first, second)) => Resolved::Twice(instant(first), instant(second)),
            time::Resolved::Skipped(jump) => Resolved::Skipped(instant(jump)),
        })
    }

    /// The first instant of a date, also where the clocks skip or repeat midnight.
    pub fn start_of(&self, date: NaiveDate) -> Result<Instant> {
        let midnight = self.resolve(date.and_time(NaiveTime::MIN))?;
        let (Resolved::Once(at) | Resolved::Twice(at, _) | Resolved::Skipped(at)) = midnight;
        Ok(at)
    }
}
