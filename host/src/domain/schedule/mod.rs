//! Turns the passing of time into tasks.
//!
//! A schedule's whole state is its **cursor**: the instant up to which every occurrence has become
//! a task or a record of a skip. The cursor moves in the transaction that writes them, so nothing
//! can double or drop an occurrence. The next time is never stored, so it follows the zone rules.

pub mod cron;
pub mod rhythm;

use std::collections::BTreeSet;

use chrono::{NaiveDate, TimeDelta};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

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

/// The most occurrences that `missed = all` keeps waiting.
const MAX_WAITING: usize = 1000;
const MAX_BACKFILL: usize = 10_000;
/// An occurrence that is found later than this has been missed.
const GRACE: TimeDelta = TimeDelta::minutes(1);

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

/// A schedule's unfinished tasks.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    /// An occurrence is running, or is between its attempts.
    pub busy: bool,
    /// Occurrences that have not started.
    pub waiting: usize,
}

/// Consecutive occurrences that will not run.
#[derive(Debug, PartialEq)]
pub struct Skip {
    pub first: Timestamp,
    pub last: Timestamp,
    pub count: u64,
    pub reason: &'static str,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub tasks: Vec<Task>,
    pub skips: Vec<Skip>,
    pub cursor: Option<Timestamp>,
    /// The occurrences that were waiting have been missed, and the new one takes their place.
    pub supersedes: bool,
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

    /// Makes a task or a skip of each occurrence after the cursor, up to now.
    pub fn plan(&self, cursor: Option<Timestamp>, mut load: Load, now: Timestamp) -> Plan {
        let Some(cursor) = cursor else {
            let is_idle = !load.busy && load.waiting == 0;
            return Plan { cursor: is_idle.then_some(now), ..Plan::default() };
        };
        let (mut plan, recent) = self.passed(cursor, now);

        // A waiting occurrence with none running before it was left by a host that stopped, or has found no worker.
        let is_stale = load.waiting > 0 && !load.busy && self.missed != Missed::All && self.overlap != Overlap::Allow;
        if is_stale {
            load.waiting = 0;
        }
        for occurrence in recent {
            match self.reason_to_skip(occurrence, load, now) {
                Some(reason) => plan.skip(Skip { first: occurrence.at, last: occurrence.at, count: 1, reason }),
                None => {
                    load.waiting += 1;
                    plan.supersedes = is_stale;
                    let due_at = occurrence.at + self.jitter(cursor, occurrence.at);
                    plan.tasks.push(self.task(occurrence, None, due_at));
                }
            }
        }
        if matches!(self.rhythm, Rhythm::Delay(_)) && !plan.tasks.is_empty() {
            plan.cursor = None;
        }
        plan
    }

    /// A random delay that ends well before the next occurrence.
    fn jitter(&self, grid: Timestamp, at: Timestamp) -> TimeDelta {
        if self.jitter.is_zero() {
            return self.jitter;
        }
        let room = self.rhythm.after(grid, at).next().map_or(self.jitter, |next| (next.at - at) * 9 / 10);
        let most_micros = self.jitter.min(room).num_microseconds().unwrap_or(0);
        TimeDelta::microseconds(fastrand::i64(0..=most_micros))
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

    /// The occurrences that may still run, and a plan that skips the older ones and moves the cursor.
    fn passed(&self, cursor: Timestamp, now: Timestamp) -> (Plan, Vec<Occurrence>) {
        let first = self.next(Some(cursor)).filter(|&first| first <= now);
        if let Rhythm::Delay(_) = self.rhythm {
            let cursor = if first.is_some() { now } else { cursor };
            let plan = Plan { cursor: Some(cursor), ..Plan::default() };
            return (plan, Vec::from_iter(first.map(Occurrence::at)));
        }
        let mut plan = Plan { cursor: Some(self.rhythm.cursor_at(cursor, now)), ..Plan::default() };
        let Some(first) = first else { return (plan, Vec::new()) };
        let after = first - TimeDelta::microseconds(1);
        let until = self.end.map_or(now, |end| end.min(now));
        let wanted = match self.missed {
            _ if self.skips_all => 0,
            Missed::All => MAX_WAITING,
            Missed::Once | Missed::Skip => 1,
        };
        // A missed occurrence must still run when an excluded day has come since.
        let owed_until = self.last_included(until).filter(|&included| included >= first).unwrap_or(until);
        let mut recent = self.rhythm.last(cursor, after, owed_until, wanted + 1);
        if recent.len() > wanted {
            let last = recent.remove(0).at;
            let count = self.rhythm.count(cursor, after, last);
            let reason = if self.skips_all { "paused" } else { "missed" };
            plan.skip(Skip { first, last, count, reason });
        }
        let first_excluded = self.rhythm.after(cursor, owed_until).next();
        let last_excluded = self.rhythm.last(cursor, owed_until, until, 1).pop();
        if let (Some(first), Some(last)) = (first_excluded, last_excluded) {
            let count = self.rhythm.count(cursor, owed_until, until);
            plan.skip(Skip { first: first.at, last: last.at, count, reason: "excluded" });
        }
        (plan, recent)
    }

    /// The last instant, up to `until`, that is not on an excluded date.
    fn last_included(&self, until: Timestamp) -> Option<Timestamp> {
        let today = self.zone.local(until).date();
        let first_excluded = std::iter::successors(Some(today), NaiveDate::pred_opt)
            .take_while(|date| self.excluded.contains(date))
            .last()?;
        Some(self.zone.start_of(first_excluded) - TimeDelta::microseconds(1))
    }

    fn reason_to_skip(&self, occurrence: Occurrence, load: Load, now: Timestamp) -> Option<&'static str> {
        let most_waiting = if self.missed == Missed::All || self.overlap == Overlap::Allow { MAX_WAITING } else { 1 };
        if self.skips_all {
            Some("paused")
        } else if self.excluded.contains(&occurrence.date(&self.zone)) {
            Some("excluded")
        } else if self.missed == Missed::Skip && now - occurrence.at > GRACE {
            Some("missed")
        } else if load.waiting >= most_waiting || (self.overlap == Overlap::Skip && load.busy) {
            Some("overlap")
        } else {
            None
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

impl Skip {
    /// The skip's reason and its end, for the record of more than one occurrence.
    pub fn span(&self) -> String {
        format!("{}, through {:?}", self.reason, self.last)
    }
}

impl Plan {
    /// Joins a skip to the last one, if they have one reason and nothing ran between them.
    fn skip(&mut self, skip: Skip) {
        if let Some(previous) = self.skips.last_mut() {
            let ran_since = self.tasks.last().is_some_and(|task| task.scheduled_at > previous.last);
            if previous.reason == skip.reason && previous.last < skip.first && !ran_since {
                previous.last = skip.last;
                previous.count += skip.count;
                return;
            }
        }
        self.skips.push(skip);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn schedule(source: &Source, settings: Value) -> Schedule {
        let settings = serde_json::from_value(settings).unwrap();
        Schedule::new(source, &settings).unwrap().unwrap()
    }

    fn time(text: &str) -> Timestamp {
        format!("2030-{text}Z").parse().unwrap()
    }

    fn skips(plan: &Plan) -> Vec<(&'static str, u64)> {
        plan.skips.iter().map(|skip| (skip.reason, skip.count)).collect()
    }

    #[test]
    fn a_missed_run_is_owed_even_if_today_is_excluded() {
        let daily = schedule(&Source::Cron, json!({"cron": "0 2 * * *", "exclude": ["2030-01-04", "2030-01-05"]}));
        let plan = daily.plan(Some(time("01-01T02:00:00")), Load::default(), time("01-05T12:00:00"));
        assert_eq!(plan.tasks.iter().map(|task| task.scheduled_at).collect_vec(), [time("01-03T02:00:00")]);
        assert_eq!(skips(&plan), [("missed", 1), ("excluded", 2)]);
    }

    #[test]
    fn every_occurrence_is_accounted_for_once_whenever_the_host_looks() {
        let random = &mut fastrand::Rng::with_seed(6);
        for _ in 0..300 {
            let start = time("03-28T00:00:00");
            let end = time("04-03T00:00:00");
            let mut settings = json!({
                "zone": "Europe/Paris",
                "exclude": ["2030-03-30", "2030-04-01"],
                "end": "2030-04-02T12:00:00Z",
                "jitter": "5m",
                "missed": random.choice(["once", "all", "skip"]),
                "overlap": random.choice(["wait", "skip", "allow"]),
            });
            let rhythms = [
                (Source::Cron, "cron", "30 1-3 * * *"),
                (Source::Cron, "cron", "@hourly"),
                (Source::FixedRate, "every", "7h"),
            ];
            let (source, name, value) = random.choice(rhythms).unwrap();
            settings[name] = value.into();
            let mut schedule = schedule(&source, settings.clone());
            let all = schedule
                .rhythm
                .after(start, start)
                .map(|occurrence| occurrence.at)
                .take_while(|&at| Some(at) <= schedule.end)
                .collect_vec();

            let mut cursor = Some(start);
            let mut now = start;
            let mut seen = Vec::new();
            while now < end {
                now += TimeDelta::minutes(random.i64(0..2000) >> random.u32(0..6));
                schedule.skips_all = random.u32(0..8) == 0;
                let load = Load { busy: random.bool(), waiting: random.usize(0..2) };
                let plan = schedule.plan(cursor, load, now);
                for Skip { first, last, count, .. } in plan.skips {
                    let covered = all.iter().filter(|at| (first..=last).contains(at)).collect_vec();
                    assert_eq!(covered.len() as u64, count, "{settings}");
                    seen.extend(covered);
                }
                assert!(
                    plan.tasks
                        .iter()
                        .all(|task| task.scheduled_at <= now && !task.payload.as_ref().unwrap().contains("03-30"))
                );
                seen.extend(plan.tasks.iter().map(|task| task.scheduled_at));
                cursor = plan.cursor;
            }
            seen.sort();
            assert_eq!(seen, all, "{settings}");
        }
    }
}
