//! The plain terms of a field: `*`, `5`, `1-5` and their steps.

use std::collections::BTreeSet;

use super::Dialect;
use crate::domain::{Invalid, invalid, require};

const MONTHS: [&str; 12] = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"];
const WEEKDAYS: [&str; 7] = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"];

#[derive(Debug, Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Field {
    Second,
    Minute,
    Hour,
    #[strum(to_string = "day of the month")]
    Date,
    Month,
    Weekday,
    Year,
}

impl Field {
    /// What `*` stands for.
    pub fn span(self, dialect: Dialect) -> (u32, u32) {
        match (self, dialect) {
            (Self::Second | Self::Minute, _) => (0, 59),
            (Self::Hour, _) => (0, 23),
            (Self::Date, _) => (1, 31),
            (Self::Month, _) => (1, 12),
            (Self::Weekday, Dialect::Unix) => (0, 6),
            (Self::Weekday, _) => (1, 7),
            (Self::Year, _) => (1970, 2199),
        }
    }

    /// Says which field an error is about.
    pub fn blame(self, text: &str) -> impl FnOnce(Invalid) -> Invalid {
        move |error| error.within(format_args!("the {self} field `{text}`"))
    }

    /// The values of a list of terms.
    pub fn values(self, text: &str, dialect: Dialect) -> Result<BTreeSet<u32>, Invalid> {
        let mut values = BTreeSet::new();
        for term in text.split(',') {
            values.extend(self.term(term, dialect).map_err(self.blame(text))?);
        }
        Ok(values)
    }

    /// The values of one term. Weekdays come out counted from Sunday, which is 0.
    pub fn term(self, text: &str, dialect: Dialect) -> Result<impl Iterator<Item = u32>, Invalid> {
        let (range, step) = match text.split_once('/') {
            Some((range, step)) => (range, Some(step)),
            None => (text, None),
        };
        let (least, most) = self.span(dialect);
        let (first, last) = match (range, range.split_once('-')) {
            ("*", _) => (least, most),
            ("", _) if dialect == Dialect::Quartz && step.is_some() => (least, most),
            (_, Some((first, last))) => {
                let first = self.number(first, dialect)?;
                let last = self.number(last, dialect)?;
                self.range(first, last, dialect)?
            }
            (_, None) => {
                let first = self.number(range, dialect)?;
                let last = if step.is_some() { most.max(first) } else { first };
                (first, last)
            }
        };
        let step = step.map_or(Ok(1), |step| {
            digits(step).filter(|&step| step > 0).ok_or_else(|| invalid!("a step must be a number from 1 up"))
        })?;
        require!(dialect != Dialect::Quartz || step <= most, "Quartz takes no step above {most}");
        Ok((first..=last).step_by(step as usize).map(move |value| self.normalise(value, dialect)))
    }

    /// One weekday, counted from Sunday.
    pub fn weekday(text: &str, dialect: Dialect) -> Result<u32, Invalid> {
        Self::Weekday.number(text, dialect).map(|day| Self::Weekday.normalise(day, dialect))
    }

    /// Checks the ends of a range. A range that wraps round ends beyond the field's last value.
    fn range(self, first: u32, last: u32, dialect: Dialect) -> Result<(u32, u32), Invalid> {
        let (least, most) = self.span(dialect);
        // Spring reads a Sunday that starts a range as 0, so that SUN-SUN is the whole week.
        let is_spring_sunday = self == Self::Weekday && dialect == Dialect::Spring && first == 7;
        let first = if is_spring_sunday { 0 } else { first };
        if first <= last {
            return Ok((first, last));
        }
        let wraps = self == Self::Weekday || (dialect == Dialect::Quartz && self != Self::Year);
        require!(wraps, "the range {first}-{last} runs backwards: write {first}-{most},{least}-{last}");
        Ok((first, last + most - least + 1))
    }

    fn normalise(self, value: u32, dialect: Dialect) -> u32 {
        let (least, most) = self.span(dialect);
        match (self, dialect) {
            (Self::Weekday, Dialect::Quartz) => (value - 1) % 7,
            (Self::Weekday, _) => value % 7,
            _ => least + (value - least) % (most - least + 1),
        }
    }

    /// A number or a name, in the dialect's own numbering.
    fn number(self, text: &str, dialect: Dialect) -> Result<u32, Invalid> {
        let index = |names: &[&str]| (0..).zip(names).find_map(|(index, name)| (*name == text).then_some(index));
        let (named, names) = match (self, dialect) {
            (Self::Month, _) => (index(&MONTHS).map(|index| index + 1), " or a name such as JAN"),
            (Self::Weekday, _) => {
                let number = |index| match (dialect, index) {
                    (Dialect::Quartz, _) => index + 1,
                    (Dialect::Spring, 0) => 7,
                    _ => index,
                };
                (index(&WEEKDAYS).map(number), " or a name such as MON")
            }
            _ => (None, ""),
        };
        let has_two_sundays = self == Self::Weekday && dialect != Dialect::Quartz;
        let (least, most) = if has_two_sundays { (0, 7) } else { self.span(dialect) };
        let number = named.or(digits(text)).filter(|number| (least..=most).contains(number));
        number.ok_or_else(|| invalid!("`{text}` is not a number from {least} to {most}{names}"))
    }
}

/// Reads a number that is only digits. Unlike `parse`, it takes no sign.
pub fn digits(text: &str) -> Option<u32> {
    text.parse().ok().filter(|_| text.bytes().all(|byte| byte.is_ascii_digit()))
}
