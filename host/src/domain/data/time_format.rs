//! How instants are written in columns whose type does not say.

use std::str::FromStr;

use chrono::{NaiveDate, TimeDelta};
use jiff::fmt::temporal::Pieces;

use crate::domain::{
    Invalid, require, time,
    time::{Timestamp, zone::Zone},
};

/// No zone is further than this from UTC.
pub const MAX_OFFSET: TimeDelta = TimeDelta::hours(14);

#[derive(Debug, Clone, PartialEq, strum::Display, serde_with::SerializeDisplay, serde_with::DeserializeFromStr)]
pub enum TimeFormat {
    /// A local time in this zone. Stored text that has an offset of its own keeps it.
    #[strum(to_string = "{0}")]
    Local(Zone),
    /// A number that counts from 1970.
    #[strum(to_string = "{0}")]
    Epoch(Unit),
}

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "kebab-case")]
pub enum Unit {
    Seconds,
    Milliseconds,
    Microseconds,
}

impl Unit {
    /// The unit in which a count is a time of these centuries. It is only ever a suggestion.
    pub fn likely(count: f64) -> Self {
        match count.abs() {
            ..1e11 => Self::Seconds,
            ..1e14 => Self::Milliseconds,
            _ => Self::Microseconds,
        }
    }

    pub fn micros(self) -> i64 {
        match self {
            Self::Seconds => 1_000_000,
            Self::Milliseconds => 1000,
            Self::Microseconds => 1,
        }
    }
}

impl FromStr for TimeFormat {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        text.parse().map(Self::Epoch).or_else(|_| column_zone(text).map(Self::Local))
    }
}

pub fn column_zone(text: &str) -> Result<Zone, Invalid> {
    let zone: Zone = text.parse()?;
    // A database may read a name such as CET as an abbreviation, which has no summer time.
    require!(
        zone.name().contains('/') || zone.name() == "UTC",
        "name a region's zone, such as Europe/Paris, or UTC, rather than `{text}`"
    );
    Ok(zone)
}

/// Reads ISO 8601 text in the spellings that sort by date: `2027-01-01 09:00`, with a `T` or a
/// space, any fraction, and `Z`, an offset or neither.
pub fn read_text(text: &str, zone: &Zone) -> Option<Timestamp> {
    let bytes = text.as_bytes();
    if bytes.get(4) != Some(&b'-') || !matches!(bytes.get(10), None | Some(b' ' | b'T')) {
        return None;
    }
    // Sequelize puts a space before the offset.
    let time_and_offset = text.get(11..).and_then(|time| time.split_once(' '));
    let joined = time_and_offset.map(|(time, offset)| [&text[..11], time, offset].concat());
    let pieces = Pieces::parse(joined.as_deref().unwrap_or(text)).ok()?;
    let date = pieces.date();
    let time = pieces.time().unwrap_or_default();
    let day = NaiveDate::from_ymd_opt(date.year().into(), date.month() as u32, date.day() as u32)?;
    let local = day.and_hms_nano_opt(
        time.hour() as u32,
        time.minute() as u32,
        time.second() as u32,
        time.subsec_nanosecond() as u32,
    )?;
    let offset = pieces.to_numeric_offset().map(|offset| TimeDelta::seconds(offset.seconds().into()));
    let at = match offset {
        Some(offset) if offset.abs() > MAX_OFFSET => return None,
        Some(offset) => local.and_utc() - offset,
        None => zone.latest(local),
    };
    time::storable(at).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_usual_spellings() {
        let nine: Timestamp = "2027-01-01T09:00:00Z".parse().unwrap();
        for text in [
            "2027-01-01 09:00",
            "2027-01-01 09:00:00",
            "2027-01-01T09:00:00.000Z",
            "2027-01-01T18:00:00+09:00",
            "2027-01-01 04:00:00.000 -05:00",
            "2027-01-01T18:00:00+0900",
        ] {
            assert_eq!(read_text(text, &Zone::UTC), Some(nine), "{text}");
        }
        let seoul = "Asia/Seoul".parse().unwrap();
        assert_eq!(read_text("2027-01-01 18:00:00", &seoul), Some(nine));
    }

    #[test]
    fn does_not_guess() {
        for text in [
            "",
            "now",
            "09:00",
            "1798794000",
            "20270101T0900",
            "01/02/2027",
            "2027-02-30 09:00",
            "2027-01-01T09:00+23:00",
        ] {
            assert_eq!(read_text(text, &Zone::UTC), None, "{text}");
        }
    }
}
