//! Tells whether a trigger is doing what it should, for the API, the console, the metrics and the notices alike.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Trigger;
use crate::domain::{
    task::State,
    time::{Timestamp, clock, moment},
};

/// How long due work may wait before that is a trouble.
const LATE_AFTER: TimeDelta = TimeDelta::minutes(1);
/// How long a schedule has to succeed. It leaves room for eight retries at the default backoff.
const GRACE: TimeDelta = TimeDelta::minutes(5);

/// What is known of a trigger.
#[derive(Debug, Default)]
pub struct TriggerStats {
    pub cursor: Option<Timestamp>,
    /// A schedule owes no occurrence up to here: it has succeeded, or was edited.
    pub excused_until: Timestamp,
    pub last_success: Option<Timestamp>,
    /// The id of the last record in which a task died.
    pub last_death: Option<i64>,
    /// The id of the last record in which a task failed for good, unless a run has succeeded since.
    pub failed_run: Option<i64>,
    pub running: u64,
    pub backfill: Progress,
    pub tallies: Vec<Tally>,
    /// A deadline's due rows, and the due time of the first.
    pub due_rows: Option<(u64, Option<Timestamp>)>,
    /// The error in the record of the failed run.
    pub failure: Option<String>,
    /// Why the trigger cannot run: its plugin cannot, or a table that it needs is not as declared.
    pub problem: Option<String>,
    /// A deadline's rows that can never be delivered, each with the reason.
    pub unreadable: Vec<String>,
}

/// A trigger's tasks in one state.
#[derive(Debug)]
pub struct Tally {
    pub state: State,
    pub count: u64,
    /// How many of the tasks have used up an attempt.
    pub attempted: u64,
    /// `first_scheduled` and `first_due` may leave out tasks that are not due yet.
    pub first_scheduled: Option<Timestamp>,
    pub first_due: Option<Timestamp>,
    /// The error of one task that has used up an attempt.
    pub error: Option<String>,
    pub has_other_errors: bool,
}

impl Tally {
    /// The end of a sentence about its tasks, with their error.
    fn cause(&self) -> Option<String> {
        let lead = if self.has_other_errors { ", with several errors, such as" } else { "" };
        Some(format!("{lead}: {}", self.error.as_ref()?))
    }
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub total: u64,
    pub left: u64,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Health {
    /// The gravest first.
    pub troubles: Vec<Trouble>,
    /// Runs under way, on all hosts.
    pub running: u64,
    /// Stored tasks, by state.
    pub tasks: BTreeMap<State, u64>,
    /// Stored tasks that have yet to end, due or not.
    pub backlog: u64,
    /// How long ago the earliest of them, or of a deadline's due rows, was scheduled. For a schedule: was due.
    pub backlog_age_seconds: f64,
    /// Deadlines: rows that are due now.
    pub due_rows: Option<u64>,
    /// When a run last ended with no failure, as far as the records go back.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_success: Option<Timestamp>,
    /// Schedules: the next occurrence.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next: Option<Timestamp>,
    /// Schedules: the occurrences of the backfills that are under way.
    pub backfill: Option<Progress>,
    #[serde(skip)]
    pub cursor: Option<Timestamp>,
    #[serde(skip)]
    pub unreadable: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Trouble {
    pub kind: TroubleKind,
    pub detail: String,
    /// Tells one episode of a trouble from the next: it stays the same until the trouble is a new one.
    #[serde(skip)]
    pub episode: i64,
}

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
    ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum TroubleKind {
    /// Its plugin cannot run, or a table that it needs is not as the plugin declares it.
    Broken,
    /// A cron has run into the future while the clock was wrong, and waits for that time.
    Ahead,
    /// A deadline has been paused, because it has rows that are long overdue.
    OldRows,
    /// A schedule has not succeeded when it should have.
    Overdue,
    Dead,
    Failing,
    /// A deadline has rows that can never be delivered.
    Unreadable,
    /// Work has been due for a while, and none is running.
    Late,
    /// The same, though runs are under way or its rate holds them back.
    BackedUp,
}

impl Health {
    /// The backlog, with a deadline's due rows.
    pub fn outstanding(&self) -> u64 {
        self.backlog + self.due_rows.unwrap_or(0)
    }
}

impl TriggerStats {
    /// Takes in the tally of some more of the trigger's tasks.
    pub fn add(&mut self, more: Tally) {
        let Some(tally) = self.tallies.iter_mut().find(|tally| tally.state == more.state) else {
            return self.tallies.push(more);
        };
        let earlier = |one: Option<Timestamp>, other| one.into_iter().chain(other).min();
        let errors_differ = tally.error.is_some() && more.error.is_some() && tally.error != more.error;
        tally.count += more.count;
        tally.attempted += more.attempted;
        tally.first_scheduled = earlier(tally.first_scheduled, more.first_scheduled);
        tally.first_due = earlier(tally.first_due, more.first_due);
        tally.error = tally.error.take().max(more.error);
        tally.has_other_errors |= more.has_other_errors || errors_differ;
    }

    pub fn health(self, trigger: &Trigger, now: Timestamp) -> Health {
        let unfinished = || self.tallies.iter().filter(|tally| !matches!(tally.state, State::Dead | State::Spent));
        let is_schedule = trigger.source().is_schedule();
        let timing = trigger.timing();
        let waiting_since = |tally: &Tally| {
            // A backfill has not been waiting since its occurrences.
            if is_schedule { tally.first_due } else { tally.first_scheduled.map(|at| timing.due(at)) }
        };
        let first_scheduled = unfinished().filter_map(waiting_since).chain(self.first_due_row()).fold(now, Ord::min);
        Health {
            troubles: self.troubles(trigger, now),
            running: self.running,
            tasks: self.tallies.iter().map(|tally| (tally.state, tally.count)).collect(),
            backlog: unfinished().map(|tally| tally.count).sum(),
            backlog_age_seconds: (now - first_scheduled).as_seconds_f64(),
            due_rows: self.due_rows.map(|(count, _)| count),
            last_success: self.last_success,
            next: trigger.schedule().and_then(|schedule| schedule.next(self.cursor)),
            backfill: Some(self.backfill).filter(|backfill| backfill.left > 0),
            cursor: self.cursor,
            unreadable: self.unreadable,
        }
    }

    fn troubles(&self, trigger: &Trigger, now: Timestamp) -> Vec<Trouble> {
        let dead = self.tally(State::Dead).map(|dead| Trouble {
            kind: TroubleKind::Dead,
            detail: format!("{} out of attempts{}", tasks(dead.count), dead.cause().unwrap_or_default()),
            episode: self.last_death.unwrap_or_default(),
        });
        let trouble = |kind, detail| Trouble { kind, detail, episode: 0 };
        if trigger.policy().paused {
            let old_rows = trigger.old_rows.map(|count| trouble(TroubleKind::OldRows, old_rows(trigger, count)));
            return old_rows.into_iter().chain(dead).collect();
        }
        if trigger.retired {
            let is_owed = self.first_due().is_some_and(|due| due <= now) && !trigger.source().is_schedule();
            let detail = "it has due tasks, and the active version no longer declares it";
            return dead.into_iter().chain(is_owed.then(|| trouble(TroubleKind::Late, detail.into()))).collect();
        }
        let broken = self.problem.clone().map(|problem| trouble(TroubleKind::Broken, problem));
        let failing = self.failing().map(|detail| trouble(TroubleKind::Failing, detail));
        // A long job that is under way is not overdue, unless it keeps failing.
        let overdue = self.owed(trigger, now).filter(|_| self.running == 0 || failing.is_some()).map(|owed| Trouble {
            kind: TroubleKind::Overdue,
            detail: format!("it has not succeeded since it was due at {}", moment(owed)),
            episode: owed.timestamp_micros(),
        });
        let unreadable = self.unreadable.first().map(|row| trouble(TroubleKind::Unreadable, row.clone()));
        let ahead = self.ahead(trigger, now);
        let waiting = self.waiting(trigger, now);
        [broken, ahead, overdue, dead, failing, unreadable, waiting].into_iter().flatten().collect()
    }

    /// The trouble of work that has been due for too long.
    fn waiting(&self, trigger: &Trigger, now: Timestamp) -> Option<Trouble> {
        let due = self.first_due().filter(|&due| now - due > LATE_AFTER)?;
        let detail = format!("work has been due since {}", moment(due));
        let (kind, detail) = match trigger.policy().rate {
            Some(rate) => (TroubleKind::BackedUp, format!("{detail}, and its rate is {rate}")),
            None if self.running == 0 => (TroubleKind::Late, detail),
            // A schedule's one task is as old as its run is long.
            None if trigger.source().is_schedule() => return None,
            None => (TroubleKind::BackedUp, detail),
        };
        Some(Trouble { kind, detail, episode: 0 })
    }

    fn ahead(&self, trigger: &Trigger, now: Timestamp) -> Option<Trouble> {
        let cursor = self.cursor.filter(|&cursor| trigger.source().is_schedule() && clock::is_ahead(cursor, now))?;
        let detail = format!(
            "the clock has been ahead, and it has run up to {}, so nothing runs before then: {} starts it from now",
            moment(cursor),
            command(trigger, "reset", ""),
        );
        Some(Trouble { kind: TroubleKind::Ahead, detail, episode: cursor.timestamp_micros() })
    }

    fn tally(&self, state: State) -> Option<&Tally> {
        self.tallies.iter().find(|tally| tally.state == state)
    }

    fn failing(&self) -> Option<String> {
        if let Some(pending) = self.tally(State::Pending)
            && let Some(cause) = pending.cause()
        {
            return Some(format!("{} being retried{cause}", tasks(pending.attempted)));
        }
        self.failure.as_ref().map(|failure| format!("its last run failed: {failure}"))
    }

    /// The first occurrence since the last success, once its time to succeed is up.
    fn owed(&self, trigger: &Trigger, now: Timestamp) -> Option<Timestamp> {
        let schedule = trigger.schedule()?;
        let first = schedule.upcoming(self.cursor, self.excused_until).next()?;
        (first + schedule.jitter + GRACE < now).then_some(first)
    }

    /// When the first waiting task or row is due. Withheld events are left out, because what blocks them is a
    /// trouble already.
    fn first_due(&self) -> Option<Timestamp> {
        let waiting = [State::Pending, State::Queued, State::Delayed].into_iter().filter_map(|state| self.tally(state));
        waiting.filter_map(|tally| tally.first_due).chain(self.first_due_row()).min()
    }

    fn first_due_row(&self) -> Option<Timestamp> {
        self.due_rows.and_then(|(_, first)| first)
    }
}

fn tasks(count: u64) -> String {
    if count == 1 { "1 task is".into() } else { format!("{count} tasks are") }
}

fn old_rows(trigger: &Trigger, count: u64) -> String {
    format!(
        "the host has paused it, because {count} of its rows are overdue by more than a day: \
         {} delivers them all, and {} leaves out those before TIME",
        command(trigger, "resume", ""),
        command(trigger, "set", " since=TIME paused=null"),
    )
}

fn command(Trigger { owner, name, .. }: &Trigger, verb: &str, arguments: &str) -> String {
    format!("`tickhost trigger {verb} {} {name}{arguments} --team {}`", owner.plugin, owner.team)
}
