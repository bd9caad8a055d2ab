//! Instants and durations.

pub mod clock;
pub mod zone;

use std::{fmt, str::FromStr, time::Duration};

use chrono::{DateTime, Datelike, SubsecRound, TimeDelta, Utc};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Invalid, invalid, require};

/// An instant, exact to the microsecond.
pub type Timestamp = DateTime<Utc>;

/// The start of the year 1.
pub const EARLIEST: Timestamp = DateTime::from_timestamp(-62_135_596_800, 0).unwrap();

/// Checks that an instant is one that every database can hold, and drops its nanoseconds.
pub fn storable(at: Timestamp) -> Result<Timestamp, Invalid> {
    require!((1..=9999).contains(&at.year()), "{at} is outside the years 1 to 9999");
    Ok(at.trunc_subsecs(6))
}

pub fn from_micros(micros: i64) -> Result<Timestamp, Invalid> {
    DateTime::from_timestamp_micros(micros)
        .ok_or_else(|| invalid!("{micros} µs is outside the years 1 to 9999"))
        .and_then(storable)
}

/// Reads an instant that a person has typed, which must say its offset.
pub fn parse(text: &str) -> Result<Timestamp, Invalid> {
    let at = text.trim().parse().map_err(|_| {
        invalid!("`{text}` is not a time with an offset, such as 2027-01-01T09:00:00Z or 2027-01-01T18:00:00+09:00")
    })?;
    storable(at)
}

/// An instant as people read it, to the second.
pub fn moment(at: Timestamp) -> String {
    at.format("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// Deserializes an instant by the rules of [`parse`].
pub fn typed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
    let text = String::deserialize(deserializer)?;
    parse(&text).map_err(de::Error::custom)
}

/// Deserializes an optional instant by the rules of [`parse`].
pub fn typed_if_any<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    text.as_deref().map(parse).transpose().map_err(de::Error::custom)
}

/// A length of time as people type it: `30s`, `1h30m`, `2d` or `PT30S`. A day is 24 hours.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, utoipa::ToSchema)]
#[schema(value_type = String, example = "1h30m")]
pub struct Period(TimeDelta);

impl Period {
    /// A century, which keeps every sum with an instant in range.
    const LONGEST: TimeDelta = TimeDelta::days(36_525);

    pub const fn seconds(seconds: i64) -> Self {
        Self(TimeDelta::seconds(seconds))
    }

    pub const fn millis(millis: i64) -> Self {
        Self(TimeDelta::milliseconds(millis))
    }

    pub fn from_micros(micros: impl TryInto<i64>) -> Result<Self, Invalid> {
        let delta = micros.try_into().map(TimeDelta::microseconds).ok();
        delta
            .filter(|delta| delta.abs() <= Self::LONGEST)
            .map(Self)
            .ok_or_else(|| invalid!("a duration may be 100 years at the most"))
    }

    pub const fn delta(self) -> TimeDelta {
        self.0
    }

    /// The length for a timer: zero if it is negative.
    pub fn duration(self) -> Duration {
        self.0.to_std().unwrap_or_default()
    }
}

impl FromStr for Period {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        require!(text.parse::<f64>().is_err(), "`{text}` has no unit: write {text}s for seconds, or use ms, m, h or d");
        let duration = Span::from_str(text)
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .map_err(|_| invalid!("`{text}` is not a fixed duration such as 30s, 1h30m, 2d or PT30S"))?;
        Self::from_micros(duration.as_micros())
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", SignedDuration::new(self.0.num_seconds(), self.0.subsec_nanos()))
    }
}

impl Serialize for Period {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A number takes the same path as text, to get the message that asks for a unit.
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_type_them() {
        for (text, seconds) in [
            ("30s", 30),
            ("5m", 300),
            ("1h30m", 5400),
            ("PT30S", 30),
            ("2d", 172_800),
            (" 1 hour ", 3600),
            ("-15m", -900),
        ] {
            let period: Period = text.parse().unwrap();
            assert_eq!(period, Period::seconds(seconds), "{text}");
            assert_eq!(period.to_string().parse(), Ok(period));
        }
    }

    #[test]
    fn refuses_bare_numbers_and_calendar_units() {
        assert!(serde_json::from_str::<Period>("30").unwrap_err().to_string().contains("no unit"));
        assert!("1 month".parse::<Period>().unwrap_err().0.contains("not a fixed duration"));
        assert!("40000d".parse::<Period>().unwrap_err().0.contains("100 years"));
    }
}
