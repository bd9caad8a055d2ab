//! Says an expression in English, so that its author can check it.

use std::fmt;

use chrono::{Month, NaiveTime};
use cron::TimeUnitSpec;
use itertools::{Either, Itertools};

use super::{
    Cron, Expression,
    days::{Anchor, DateTerm, Days, WeekdayTerm},
};

const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
/// More times of day than this are said as a pattern.
const MAX_LISTED: u64 = 6;

impl fmt::Display for Cron {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Expression { days, months, years, .. } = &self.expression;
        write!(f, "{}, {days}", self.expression.times_in_words())?;
        if months.len() < 12 {
            let name = |month: u32| Month::try_from(month as u8).map_or("", |month| month.name()).to_owned();
            let spans = runs(months.iter().copied(), name);
            write!(f, ", in {}", join(spans))?;
        }
        if let Some(years) = years {
            let spans = runs(years.iter().copied(), |year| year.to_string());
            write!(f, ", in {}", join(spans))?;
        }
        write!(f, " ({})", self.zone)
    }
}

impl Expression {
    fn times_in_words(&self) -> String {
        let seconds = self.times.seconds().iter().collect_vec();
        let on_the_minute = seconds == [0];
        if self.times_a_day() <= MAX_LISTED {
            let format = if on_the_minute { "%H:%M" } else { "%H:%M:%S" };
            let times = self.times_from(NaiveTime::MIN).map(|time| time.format(format).to_string());
            return format!("at {}", join(times));
        }
        let units = [
            ("second", 60, seconds),
            ("minute", 60, self.times.minutes().iter().collect()),
            ("hour", 24, self.times.hours().iter().collect()),
        ];
        let mut parts: Vec<String> = Vec::new();
        let mut finer_repeats = false;
        let first_unit = if on_the_minute { 1 } else { 0 };
        for (unit, cycle, values) in &units[first_unit..] {
            let step = cycle / values.len();
            let is_evenly_spaced = values.iter().copied().eq((0..*cycle as u32).step_by(step));
            let repeats = is_evenly_spaced && cycle % values.len() == 0 && values.len() > 1;
            let listed = || {
                let plural = if values.len() > 1 { "s" } else { "" };
                let spans = runs(values.iter().copied(), |value| value.to_string());
                format!("{unit}{plural} {}", join(spans))
            };
            let lead = if parts.is_empty() { "" } else { "of " };
            match (repeats, step) {
                // "Every 5 minutes" needs no "of every hour".
                (true, 1) if finer_repeats => continue,
                (true, 1) => parts.push(format!("{lead}every {unit}")),
                (true, _) if parts.is_empty() => parts.push(format!("every {step} {unit}s")),
                (true, _) => parts.push(format!("of every {} {unit}", ordinal(step as u32))),
                (false, _) if parts.is_empty() => parts.push(format!("at {}", listed())),
                (false, _) => parts.push(format!("of {}", listed())),
            }
            finer_repeats = repeats;
        }
        parts.join(" ")
    }
}

impl fmt::Display for Days {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let any_date = (1..=31).all(|day| self.dates.contains(&DateTerm::On(Anchor::Day(day))));
        let any_weekday = (0..7).all(|day| self.weekdays.contains(&WeekdayTerm::Every(day)));
        let dates = self.dates_in_words();
        let weekdays = self.weekdays_in_words();
        match (any_date, any_weekday, self.either) {
            (true, true, _) | (true, _, true) | (_, true, true) => f.write_str("every day"),
            (true, false, _) => write!(f, "on {weekdays}"),
            (false, true, _) => write!(f, "on {dates} of the month"),
            (false, false, true) => write!(f, "on {dates} of the month, and also on {weekdays}"),
            (false, false, false) => write!(f, "on {dates} of the month, but only on {weekdays}"),
        }
    }
}

impl Days {
    fn dates_in_words(&self) -> String {
        let anchor = |anchor| match anchor {
            Anchor::Day(day) => format!("the {}", ordinal(day)),
            Anchor::FromEnd(0) => "the last day".to_owned(),
            Anchor::FromEnd(offset) => format!("the {} day before the last", ordinal(offset)),
        };
        let (days, others): (Vec<_>, Vec<_>) = self.dates.iter().partition_map(|term| match *term {
            DateTerm::On(Anchor::Day(day)) => Either::Left(day),
            DateTerm::On(other) => Either::Right(anchor(other)),
            DateTerm::Near(near) => Either::Right(format!("the weekday nearest {}", anchor(near))),
        });
        join(runs(days, |day| anchor(Anchor::Day(day))).into_iter().chain(others))
    }

    pub(super) fn weekdays_in_words(&self) -> String {
        let name = |weekday: u32| WEEKDAYS[weekday as usize % 7].to_owned();
        let (days, others): (Vec<_>, Vec<_>) = self.weekdays.iter().partition_map(|term| match *term {
            // Sunday goes last.
            WeekdayTerm::Every(weekday) => Either::Left(if weekday == 0 { 7 } else { weekday }),
            WeekdayTerm::Nth { weekday, nth } => {
                Either::Right(format!("the month's {} {}", ordinal(nth), name(weekday)))
            }
            WeekdayTerm::Last(weekday) => Either::Right(format!("the month's last {}", name(weekday))),
        });
        join(runs(days.into_iter().sorted(), name).into_iter().chain(others))
    }
}

/// Names rising values, with each run of three or more as "a to c".
fn runs(values: impl IntoIterator<Item = u32>, name: impl Fn(u32) -> String) -> Vec<String> {
    let spans = values.into_iter().map(|value| (value, value)).coalesce(|earlier, later| {
        let is_adjacent = earlier.1 + 1 == later.0;
        if is_adjacent { Ok((earlier.0, later.1)) } else { Err((earlier, later)) }
    });
    let say = |(first, last)| {
        if last > first + 1 {
            vec![format!("{} to {}", name(first), name(last))]
        } else {
            (first..=last).map(&name).collect()
        }
    };
    spans.flat_map(say).collect()
}

fn join(parts: impl IntoIterator<Item = String>) -> String {
    match &parts.into_iter().collect_vec()[..] {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        one => one.concat(),
    }
}

fn ordinal(number: u32) -> String {
    let suffix = match (number % 10, number / 10) {
        (_, 1) | (0 | 4.., _) => "th",
        (1, _) => "st",
        (2, _) => "nd",
        (3, _) => "rd",
    };
    format!("{number}{suffix}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn says_what_an_expression_means() {
        for (text, words) in [
            ("CRON_TZ=Europe/Paris 0 0 2 * * *", "at 02:00, every day (Europe/Paris)"),
            ("*/15 9-17 * * MON-FRI", "every 15 minutes of hours 9 to 17, on Monday to Friday (UTC)"),
            ("*/45 * * * *", "at minutes 0 and 45 of every hour, every day (UTC)"),
            ("* * * * * *", "every second, every day (UTC)"),
            ("30 */2 * * SAT,SUN", "at minute 30 of every 2nd hour, on Saturday and Sunday (UTC)"),
            ("0 0 1,15 * MON", "at 00:00, on the 1st and the 15th of the month, and also on Monday (UTC)"),
            ("0 0 0 1-7 * MON", "at 00:00, on the 1st to the 7th of the month, but only on Monday (UTC)"),
            (
                "5 0 9 LW 3,6 ? 2030-2032",
                "at 09:00:05, on the weekday nearest the last day of the month, in March and June, \
                 in 2030 to 2032 (UTC)",
            ),
            ("0 9 * * FRI#3", "at 09:00, on the month's 3rd Friday (UTC)"),
        ] {
            assert_eq!(Cron::new(Expression::parse(text, None).unwrap(), None, None, None).to_string(), words);
        }
    }
}
