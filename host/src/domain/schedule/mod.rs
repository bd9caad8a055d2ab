//! Turns the passing of time into tasks.
//!
//! A schedule's whole state is its **cursor**: the instant up to which every occurrence has become
//! a task or a record of a skip. The cursor moves in the transaction that writes them, so nothing
//! can double or drop an occurrence. The next time is never stored, so it follows the zone rules.

pub mod cron;
mod plan;
pub mod rhythm;

use std::collections::BTreeSet;

use chrono::{NaiveDate, TimeDelta};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::plan::{Load, Skip};
use self::{
    cron::{Cron, Expression},
    rhythm::{Occurrence, Rhythm},
};
use super::{
    Invalid, invalid, require,
    task::Task,
    time::{Timestamp, zone::Zone},
    trigger::{Source, settings::Settings},
};

/// The keys of tasks that someone has asked for. A schedule's own have none.
pub const MANUAL: &str = "manual";
pub const BACKFILL: &str = "backfill";

const MAX_BACKFILL: usize = 10_000;

/// What to do about occurrences that passed while no host could run them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Missed {
    #[default]
    Once,
    All,
    Skip,
}

/// What to do about an occurrence while an earlier one is under way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Overlap {
    #[default]
    Wait,
    Skip,
    Allow,
}

#[derive(Debug, Clone)]
pub struct Schedule {
    pub rhythm: Rhythm,
    pub zone: Zone,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    excluded: BTreeSet<NaiveDate>,
    missed: Missed,
    overlap: Overlap,
    pub jitter: TimeDelta,
    /// The schedule is paused, and does not make up for what it misses.
    skips_all: bool,
}

impl Schedule {
    /// Reads a schedule from a trigger's settings. `None` for a trigger that is no schedule.
    pub fn new(source: &Source, settings: &Settings) -> Result<Option<Self>, Invalid> {
        let every = || settings.every.map(|every| every.delta()).ok_or_else(|| invalid!("`every` is missing"));
        let rhythm = match source {
            Source::Cron => Rhythm::Cron(cron(settings)?),
            Source::FixedRate => Rhythm::Rate { every: every()?, anchor: settings.start },
            Source::FixedDelay => Rhythm::Delay(every()?),
            _ => return Ok(None),
        };
        require!(settings.start.zip(settings.end).is_none_or(|(start, end)| start <= end), "`end` is before `start`");
        let zone = match &rhythm {
            Rhythm::Cron(cron) => cron.zone.clone(),
            _ => settings.zone.clone().unwrap_or(Zone::UTC),
        };
        Ok(Some(Self {
            zone,
            rhythm,
            start: settings.start,
            end: settings.end,
            excluded: settings.exclude.clone().unwrap_or_default(),
            missed: settings.missed.unwrap_or_default(),
            overlap: settings.overlap.unwrap_or_default(),
            jitter: settings.jitter.unwrap_or_default().delta(),
            skips_all: settings.paused == Some(true) && settings.missed != Some(Missed::All),
        }))
    }

    /// The first occurrence after the cursor.
    pub fn next(&self, cursor: Option<Timestamp>) -> Option<Timestamp> {
        let cursor = cursor?;
        let next = match self.rhythm {
            Rhythm::Delay(delay) => self.start.filter(|&start| start > cursor).unwrap_or(cursor + delay),
            _ => self.rhythm.after(cursor, self.not_before_start(cursor)).next()?.at,
        };
        self.end.is_none_or(|end| next <= end).then_some(next)
    }

    /// The occurrences after an instant that are meant to run. A delay's are as if its runs took no time.
    pub fn upcoming(&self, cursor: Option<Timestamp>, after: Timestamp) -> impl Iterator<Item = Timestamp> {
        let first_after = move |mut after| loop {
            let next = match self.rhythm {
                Rhythm::Delay(_) => Occurrence::at(self.next(Some(after))?),
                _ => self.rhythm.after(cursor.unwrap_or(after), self.not_before_start(after)).next()?,
            };
            let date = next.date(&self.zone);
            if !self.excluded.contains(&date) {
                return self.end.is_none_or(|end| next.at <= end).then_some(next.at);
            }
            let end_of_day = self.zone.start_of(date.succ_opt()?) - TimeDelta::microseconds(1);
            after = next.at.max(end_of_day);
        };
        std::iter::successors(first_after(after), move |&last| first_after(last))
    }

    /// Whether an occurrence waits for the one before it to end, retries and all.
    pub fn runs_in_order(&self) -> bool {
        self.overlap != Overlap::Allow
    }

    /// How near another run must be to stand for an occurrence. An interval's grid moves with edits,
    /// and a cron's times never do.
    pub fn tolerance(&self) -> TimeDelta {
        match self.rhythm {
            Rhythm::Cron(_) => TimeDelta::zero(),
            Rhythm::Rate { every, .. } | Rhythm::Delay(every) => every - TimeDelta::microseconds(1),
        }
    }

    /// Tasks for the occurrences from `from` to `to`, both included, that are not on excluded dates.
    pub fn backfill(
        &self,
        cursor: Option<Timestamp>,
        from: Timestamp,
        to: Timestamp,
        now: Timestamp,
    ) -> Result<Vec<Task>, Invalid> {
        require!(from <= to, "`to` is before `from`");
        require!(to <= now, "a backfill is for the past, and `to` is after {now:?}");
        // A delay has no grid, so its occurrences are counted from the start of the range.
        let grid = cursor.filter(|_| !matches!(self.rhythm, Rhythm::Delay(_))).unwrap_or(from);
        let after = self.not_before_start(from - TimeDelta::microseconds(1));
        let to = self.end.map_or(to, |end| end.min(to));
        let occurrences = self.rhythm.after(grid, after).take_while(|occurrence| occurrence.at <= to);
        let occurrences = occurrences.take(MAX_BACKFILL + 1).collect_vec();
        require!(occurrences.len() <= MAX_BACKFILL, "a backfill may have {MAX_BACKFILL} occurrences: split the range");
        let included =
            occurrences.into_iter().filter(|occurrence| !self.excluded.contains(&occurrence.date(&self.zone)));
        Ok(included.map(|occurrence| self.task(occurrence, Some(BACKFILL), now)).collect())
    }

    /// A task for a run that someone has asked for now.
    pub fn by_hand(&self, now: Timestamp) -> Task {
        self.task(Occurrence::at(now), Some(MANUAL), now)
    }

    /// The task for an occurrence. Its date and zone are fixed here, so that no later edit or retry changes them.
    fn task(&self, occurrence: Occurrence, key: Option<&str>, due_at: Timestamp) -> Task {
        let payload = serde_json::json!({"date": occurrence.date(&self.zone), "zone": self.zone});
        let mut task = Task::new(key.map(str::to_owned), occurrence.at, Some(payload.to_string()));
        task.standing.due_at = Some(due_at);
        // Only the tasks that someone has asked for have a key, and those are due at once.
        task.standing.planned_at = key.and(Some(due_at));
        task
    }

    fn not_before_start(&self, after: Timestamp) -> Timestamp {
        self.start.map_or(after, |start| after.max(start - TimeDelta::microseconds(1)))
    }
}

fn cron(settings: &Settings) -> Result<Cron, Invalid> {
    let expression = Expression::parse(settings.cron.as_deref().unwrap_or_default(), settings.dialect)?;
    expression.check_zone(settings.zone.as_ref())?;
    Ok(Cron::new(expression, settings.zone.clone(), settings.on_gap, settings.on_repeat))
}
