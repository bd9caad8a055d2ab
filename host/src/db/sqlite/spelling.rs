//! How an application spells times and UUIDs in a SQLite column. It compares them as text, so the
//! host must write them in the same way.

use chrono::Datelike;

use crate::domain::time::{Timestamp, zone::Zone};

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString)]
pub enum TimeSpelling {
    /// `2027-01-01 09:00:00`, as SQLite itself, Django and Rails write it.
    Spaced,
    /// `2027-01-01T09:00:00`.
    Joined,
    /// `2027-01-01 09:00:00+00:00`.
    SpacedUtc,
    /// `2027-01-01T09:00:00Z`.
    JoinedUtc,
    /// As `Spaced`, with no fraction for a whole second, so that it equals what `datetime()` gives.
    Computed,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct UuidSpelling {
    pub hyphens: bool,
    pub upper_case: bool,
}

impl TimeSpelling {
    pub fn of(sample: &str) -> Self {
        let has_offset = sample.get(11..).is_some_and(|time| time.contains(['Z', '+', '-']));
        let is_joined = sample.as_bytes().get(10) == Some(&b'T');
        match (is_joined, has_offset) {
            (false, false) => Self::Spaced,
            (true, false) => Self::Joined,
            (false, true) => Self::SpacedUtc,
            (true, true) => Self::JoinedUtc,
        }
    }

    pub fn write(self, at: Timestamp, zone: &Zone) -> String {
        let separator = if matches!(self, Self::Spaced | Self::SpacedUtc | Self::Computed) { ' ' } else { 'T' };
        let local = zone.local(at);
        let (shown, mark) = match self {
            Self::JoinedUtc => (at.naive_utc(), "Z".to_owned()),
            // Applications write the last instant of 9999 for "never", and east of Greenwich that has five digits.
            _ if self == Self::SpacedUtc || !(1..=9999).contains(&local.year()) => {
                (at.naive_utc(), "+00:00".to_owned())
            }
            // Without an offset, the time would be read back as another instant.
            _ if zone.latest(local) != at => (local, zone.offset(at).to_string()),
            _ => (local, String::new()),
        };
        let is_short = self == Self::Computed && at.timestamp_subsec_micros() == 0;
        let time = shown.format(if is_short { "%H:%M:%S" } else { "%H:%M:%S%.6f" });
        format!("{}{separator}{time}{mark}", shown.date())
    }
}

impl UuidSpelling {
    /// Learns the spelling from at least one sample. The case is that of the first letter, as a UUID may have none.
    pub fn of(samples: &[String]) -> Self {
        let lettered = samples.iter().flat_map(|sample| sample.bytes()).find(u8::is_ascii_alphabetic);
        Self {
            hyphens: samples[0].contains('-'),
            upper_case: lettered.is_some_and(|letter| letter.is_ascii_uppercase()),
        }
    }

    pub fn write(self, canonical: &str) -> String {
        let text = if self.hyphens { canonical.to_owned() } else { canonical.replace('-', "") };
        if self.upper_case { text.to_ascii_uppercase() } else { text }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::data::time_format::read_text;

    #[test]
    fn every_spelling_is_kept_and_read_back() {
        let paris = "Europe/Paris".parse().unwrap();
        let samples =
            ["2027-01-01 09:00:00", "2027-01-01T09:00", "2027-01-01 09:00:00.000 -05:00", "2027-01-01T09:00:00Z"];
        let instants = ["2026-10-25T00:40:00Z", "2026-10-25T01:40:00Z", "9999-12-31T23:59:59Z"];
        for sample in samples {
            let spelling = TimeSpelling::of(sample);
            assert_eq!(TimeSpelling::of(&spelling.write(Timestamp::UNIX_EPOCH, &paris)), spelling);
            for at in instants.map(|at| at.parse().unwrap()) {
                assert_eq!(read_text(&spelling.write(at, &paris), &paris), Some(at), "{sample}");
            }
        }
    }
}
