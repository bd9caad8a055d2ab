//! Decides which of the occurrences that have passed become tasks, and which are skipped.

use chrono::{NaiveDate, TimeDelta};

use super::{
    Missed, Overlap, Schedule,
    rhythm::{Occurrence, Rhythm},
};
use crate::domain::{task::Task, time::Timestamp};

/// The most occurrences that `missed = all` keeps waiting.
const MAX_WAITING: usize = 1000;
/// An occurrence that is found later than this has been missed.
const GRACE: TimeDelta = TimeDelta::minutes(1);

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
    use itertools::Itertools;
    use serde_json::{Value, json};

    use super::*;
    use crate::domain::trigger::Source;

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
