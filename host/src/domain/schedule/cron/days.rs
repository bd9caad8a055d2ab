//! The two day fields, with `L`, `W` and `#`.

use std::collections::BTreeSet;

use chrono::{Datelike, NaiveDate, Weekday};

use super::{
    Dialect,
    field::{Field, digits},
};
use crate::domain::{Invalid, invalid, require};

#[derive(Debug, Clone, PartialEq)]
pub struct Days {
    pub dates: BTreeSet<DateTerm>,
    pub weekdays: BTreeSet<WeekdayTerm>,
    /// A day need match only one of the fields.
    pub either: bool,
    /// Kubernetes would decide `either` the other way.
    pub disputed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum DateTerm {
    On(Anchor),
    /// `W`: the nearest of Monday to Friday, within the month.
    Near(Anchor),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anchor {
    Day(u32),
    /// So many days before the month's last.
    FromEnd(u32),
}

/// Weekdays count from Sunday, which is 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WeekdayTerm {
    Every(u32),
    Nth { weekday: u32, nth: u32 },
    Last(u32),
}

impl Days {
    pub fn parse(dates: &str, weekdays: &str, dialect: Dialect) -> Result<Self, Invalid> {
        let is_one_unset = (dates == "?") != (weekdays == "?");
        require!(dialect != Dialect::Quartz || is_one_unset, "Quartz needs `?` in exactly one of the two day fields");
        // Vixie cron looks at a field's first character, and Kubernetes for a term that is a bare star.
        let fields = [dates, weekdays];
        let crontab_or = !fields.iter().any(|field| field.starts_with(['*', '?']));
        let is_bare_star = |term: &str| matches!(term, "*" | "?" | "*/1");
        let kubernetes_or = !fields.iter().flat_map(|field| field.split(',')).any(is_bare_star);
        let terms = |field: &'_ str| if field == "?" { "*".to_owned() } else { field.to_owned() };
        Ok(Self {
            dates: date_terms(&terms(dates), dialect).map_err(Field::Date.blame(dates))?,
            weekdays: weekday_terms(&terms(weekdays), dialect).map_err(Field::Weekday.blame(weekdays))?,
            either: dialect == Dialect::Unix && crontab_or,
            disputed: dialect == Dialect::Unix && crontab_or != kubernetes_or,
        })
    }

    pub fn contain(&self, date: NaiveDate) -> bool {
        let by_date = self.dates.iter().any(|term| term.day_in_month_of(date) == Some(date.day()));
        let by_weekday = self.weekdays.iter().any(|term| term.matches(date));
        if self.either { by_date || by_weekday } else { by_date && by_weekday }
    }
}

fn date_terms(field: &str, dialect: Dialect) -> Result<BTreeSet<DateTerm>, Invalid> {
    let mut terms = BTreeSet::new();
    for term in field.split(',') {
        match term.strip_suffix('W') {
            Some(near) => terms.extend([DateTerm::Near(anchor(near)?)]),
            None if term.starts_with('L') => terms.extend([DateTerm::On(anchor(term)?)]),
            None => terms.extend(Field::Date.term(term, dialect)?.map(|day| DateTerm::On(Anchor::Day(day)))),
        }
    }
    Ok(terms)
}

fn anchor(text: &str) -> Result<Anchor, Invalid> {
    let anchor = match text.strip_prefix("L-") {
        _ if text == "L" => Some(Anchor::FromEnd(0)),
        Some(offset) => digits(offset).filter(|&offset| offset <= 30).map(Anchor::FromEnd),
        None => digits(text).filter(|day| (1..=31).contains(day)).map(Anchor::Day),
    };
    anchor.ok_or_else(|| {
        invalid!("the forms with L and W are L, L-1 to L-30, and either of those or a day from 1 to 31 followed by W")
    })
}

fn weekday_terms(field: &str, dialect: Dialect) -> Result<BTreeSet<WeekdayTerm>, Invalid> {
    let is_special_list = field.contains(['L', '#']) && field.contains(',');
    require!(dialect != Dialect::Quartz || !is_special_list, "Quartz takes no list of weekdays with L or # in it");
    let mut terms = BTreeSet::new();
    for term in field.split(',') {
        if let Some((weekday, nth)) = term.split_once('#') {
            let nth = digits(nth)
                .filter(|nth| (1..=5).contains(nth))
                .ok_or_else(|| invalid!("the number after # must be from 1 to 5"))?;
            terms.insert(WeekdayTerm::Nth { weekday: Field::weekday(weekday, dialect)?, nth });
        } else if term == "L" {
            require!(dialect == Dialect::Quartz, "L needs a weekday before it, as in FRIL for the last Friday");
            terms.insert(WeekdayTerm::Every(6));
        } else if let Some(weekday) = term.strip_suffix('L') {
            terms.insert(WeekdayTerm::Last(Field::weekday(weekday, dialect)?));
        } else {
            terms.extend(Field::Weekday.term(term, dialect)?.map(WeekdayTerm::Every));
        }
    }
    Ok(terms)
}

impl DateTerm {
    /// The day that the term stands for in a date's month. `None` if the month is too short.
    fn day_in_month_of(self, date: NaiveDate) -> Option<u32> {
        let last = u32::from(date.num_days_in_month());
        let (Self::On(anchor) | Self::Near(anchor)) = self;
        let day = match anchor {
            Anchor::Day(day) => day,
            Anchor::FromEnd(offset) => last.checked_sub(offset)?,
        };
        if matches!(self, Self::On(_)) {
            return Some(day);
        }
        Some(match date.with_day(day)?.weekday() {
            Weekday::Sat if day == 1 => 3,
            Weekday::Sat => day - 1,
            Weekday::Sun if day == last => day - 2,
            Weekday::Sun => day + 1,
            _ => day,
        })
    }
}

impl WeekdayTerm {
    fn matches(self, date: NaiveDate) -> bool {
        let today = date.weekday().num_days_from_sunday();
        match self {
            Self::Every(weekday) => weekday == today,
            Self::Nth { weekday, nth } => weekday == today && date.day().div_ceil(7) == nth,
            Self::Last(weekday) => weekday == today && date.day() + 7 > date.num_days_in_month().into(),
        }
    }
}
