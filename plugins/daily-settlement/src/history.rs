//! Keeps what each settled day covers, in the plugin's state.
//!
//! Each day has an entry of its own, because a single entry would outgrow the size of a value.

use serde::Deserialize;
use tickhost_sdk::{
    chrono::{Days, NaiveDate},
    prelude::*,
};

use crate::calendar::{self, Calendar, Span};

/// The key of a number that each settlement raises, so that two runs at once cannot miss each other's days.
const REVISION: &str = "revision";
/// The key under which earlier versions of the plugin kept their latest day, and no other.
const LAST: &str = "last";

#[derive(Deserialize)]
struct Last {
    day: NaiveDate,
    zone: Zone,
    end: Instant,
}

fn key(day: NaiveDate) -> String {
    format!("day/{day}")
}

/// A day from midnight to midnight, which may be 23 or 25 hours.
pub fn local(day: NaiveDate, zone: &Zone) -> Result<Span> {
    Ok(Span { zone: zone.clone(), start: zone.start_of(day)?, end: zone.start_of(day + Days::new(1))? })
}

/// The settled days near `day`. `rows` has the dates of their rows, and `zone` is the schedule's.
pub fn near(day: NaiveDate, rows: &[NaiveDate], zone: &Zone) -> Result<Calendar> {
    let last = state::get::<Last>(LAST)?;
    // A row without an entry is from an earlier version, or from the job that this one replaced.
    let earlier_zone = last.as_ref().map_or(zone, |last| &last.zone);

    let mut settled = Calendar::default();
    for date in calendar::nearby(day) {
        let span = match (state::get(&key(date))?, &last) {
            (Some(span), _) => span,
            (None, Some(last)) if last.day == date => Span { end: last.end, ..local(date, earlier_zone)? },
            (None, _) if rows.contains(&date) => local(date, earlier_zone)?,
            (None, _) => continue,
        };
        settled.0.insert(date, span);
    }
    Ok(settled)
}

pub fn revision() -> Result<Option<u64>> {
    state::get(REVISION)
}

/// Raises the revision, or puts the task off if another run has settled a day since `seen` was read.
pub fn raise_revision(seen: Option<u64>) -> Result<()> {
    let next = seen.unwrap_or(0) + 1;
    if !state::compare_and_swap(REVISION, seen.as_ref(), Some(&next))? {
        return Err(Error::snooze(Duration::from_secs(1), "another day was being settled"));
    }
    Ok(())
}

/// Records what a day covers, and fails if the day has been settled before.
pub fn record(day: NaiveDate, span: &Span) -> Result<()> {
    // The idempotency key also knows the days that earlier versions settled.
    let is_new = idempotency::first_time(day)? && state::compare_and_swap(&key(day), None, Some(span))?;
    if !is_new {
        return Err(Error::permanent(format_args!("{day} has been settled before, and its row has been deleted")));
    }
    Ok(())
}
