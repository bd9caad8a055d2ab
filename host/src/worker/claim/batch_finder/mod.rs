//! Finds a trigger's due tasks. There are three places where they can be, each with a [`Scan`] of its own.
//!
//! A trigger uses the timed scan and one other at the most, and a batch comes from one scan.

mod keyed;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::{
    earliest,
    scan_position::{Reached, ScanPosition, TimedPosition},
};
use crate::{
    db::{Conn, Page, Result},
    domain::{
        id::TaskId,
        schedule,
        task::{Task, batch_len, event::Pointers},
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    store,
    store::lease::Lease,
    tables::{DeadlineRows, Schema},
};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Scan {
    /// Reads stored tasks by their due time: ticks, timers, events without a key, and every retry.
    Timed,
    /// Reads events in their keys' order.
    Keyed,
    /// Reads a deadline's rows, which are not stored as tasks.
    Rows,
}

/// What one scan has found.
#[derive(Default)]
struct Scanned {
    tasks: Vec<Task>,
    /// There may be more tasks that are due now.
    has_more: bool,
}

impl Scanned {
    /// Keeps only the first tasks, as many as may share a run.
    fn cut_to_one_batch(&mut self) {
        let len = batch_len(&self.tasks);
        self.has_more |= len < self.tasks.len();
        self.tasks.truncate(len);
    }

    /// How far a timed scan has got.
    fn reached(&self) -> Option<Reached> {
        if !self.has_more {
            return Some(Reached::End);
        }
        let last = self.tasks.last()?;
        Some(Reached::Backlog((last.standing.due_at?, last.id?)))
    }
}

pub struct FoundBatch {
    pub tasks: Vec<Task>,
    /// When there will be more tasks.
    pub next: Option<Timestamp>,
    /// How far the timed scan has got, if it has read tasks in the order of their due times.
    pub reached: Option<Reached>,
}

pub struct BatchFinder<'a> {
    trigger: &'a Trigger,
    deadline_rows: Option<DeadlineRows<'a>>,
    leased_ids: Vec<TaskId>,
    leased_keys: HashSet<&'a str>,
    now: Timestamp,
}

impl<'a> BatchFinder<'a> {
    pub fn new(trigger: &'a Trigger, schema: &'a Schema, leases: &'a [Lease], now: Timestamp) -> Result<Self> {
        Ok(Self {
            trigger,
            deadline_rows: DeadlineRows::of(trigger, schema, now)?,
            leased_ids: leases.iter().flat_map(|lease| &lease.held.ids).copied().collect(),
            leased_keys: leases.iter().flat_map(|lease| &lease.held.keys).map(String::as_str).collect(),
            now,
        })
    }

    /// Takes a batch from the first scan that finds tasks. A deadline's next row is looked for up to `horizon`.
    pub async fn take(&self, tx: &mut Conn, position: &mut ScanPosition, horizon: Timestamp) -> Result<FoundBatch> {
        let limit = self.max_tasks(position.window);
        let scans = scan_order(self.trigger.source(), position);
        position.has_timed_backlog = false;

        let mut tasks = Vec::new();
        let mut has_more = false;
        let mut reached = None;
        for scan in scans {
            if !tasks.is_empty() {
                // The scan that is left out may have tasks too.
                has_more = true;
                break;
            }
            let scanned = self.scan(tx, scan, position, limit).await?;
            if scan == Scan::Timed && !self.trigger.source().is_schedule() {
                reached = scanned.reached();
            }
            has_more |= scanned.has_more;
            tasks = scanned.tasks;
        }
        let next = if has_more { Some(self.now) } else { self.next_due(tx, horizon).await? };
        Ok(FoundBatch { tasks, next, reached })
    }

    /// The most tasks for one batch: the least of the trigger's batch size, its rate's step, and the window.
    fn max_tasks(&self, window: Option<usize>) -> usize {
        let policy = self.trigger.policy();
        let batch = policy.rate.map_or(policy.batch, |rate| rate.step().min(policy.batch)) as usize;
        window.map_or(batch, |window| window.min(batch))
    }

    /// Makes one scan for one batch, and notes in `position` what the next claim must know of it.
    async fn scan(&self, tx: &mut Conn, scan: Scan, position: &mut ScanPosition, limit: usize) -> Result<Scanned> {
        let mut scanned = match scan {
            Scan::Timed => self.scan_timed(tx, position.after(), limit).await?,
            Scan::Keyed => self.scan_keyed(tx, &mut position.last_key, limit).await?,
            Scan::Rows => self.scan_rows(tx, position.floor, limit).await?,
        };
        scanned.cut_to_one_batch();
        match scan {
            Scan::Timed => position.has_timed_backlog = scanned.has_more,
            Scan::Keyed => {
                if let Some(key) = scanned.tasks.last().and_then(|task| task.key.clone()) {
                    position.last_key = key;
                }
            }
            Scan::Rows => {}
        }
        Ok(scanned)
    }

    /// When the first task or row that is not due yet will be.
    async fn next_due(&self, tx: &mut Conn, horizon: Timestamp) -> Result<Option<Timestamp>> {
        let next_task = store::task::next_due(tx, self.trigger.id, self.now).await?;
        let next_row = match &self.deadline_rows {
            Some(rows) => rows.next(tx, horizon).await?,
            None => None,
        };
        Ok(earliest(next_task, next_row))
    }

    async fn scan_timed(&self, tx: &mut Conn, after: Option<TimedPosition>, limit: usize) -> Result<Scanned> {
        if self.trigger.schedule().is_some_and(|schedule| schedule.runs_in_order()) {
            return self.first_occurrence(tx).await;
        }
        let leased_keys = self.leased_keys.iter().copied().collect_vec();
        let Page { rows: mut tasks, cut, .. } =
            store::task::due(tx, self.trigger, (&self.leased_ids, &leased_keys), after, self.now, limit).await?;
        let has_more = cut.is_some() || tasks.len() == limit;
        if let Some(rows) = &self.deadline_rows
            && !tasks.is_empty()
        {
            tasks = self.attach_rows(tx, rows, tasks).await?;
        }
        Ok(Scanned { tasks, has_more })
    }

    /// Finds the one task of a schedule that runs in order. Its own occurrences go before those that were asked for.
    /// Within each group, one that waits for its retry holds back the later ones.
    async fn first_occurrence(&self, tx: &mut Conn) -> Result<Scanned> {
        for key in [None, Some(schedule::MANUAL), Some(schedule::BACKFILL)] {
            let first = store::task::first(tx, self.trigger.id, key).await?;
            if let Some(task) = first.filter(|task| task.standing.due_at <= Some(self.now)) {
                return Ok(Scanned { tasks: vec![task], has_more: true });
            }
        }
        Ok(Scanned::default())
    }

    /// Gives a deadline's stored tasks their rows as they are now, and cancels those that have none.
    async fn attach_rows(&self, tx: &mut Conn, rows: &DeadlineRows<'_>, tasks: Vec<Task>) -> Result<Vec<Task>> {
        let current = rows.current(tx, &tasks.iter().collect_vec()).await?;
        let current_rows: HashMap<_, _> = current.iter().map(|task| (task.identity(), &task.row)).collect();
        let timing = self.trigger.timing();
        let (mut matching, gone): (Vec<_>, Vec<_>) = tasks
            .into_iter()
            .partition(|task| current_rows.contains_key(&task.identity()) && timing.includes(task.scheduled_at));
        store::results::cancel_unmatched(tx, self.trigger, &gone, self.now).await?;

        // The trigger's offset may have been raised since the tasks were stored.
        let mut early = matching.extract_if(.., |task| timing.due(task.scheduled_at) > self.now).collect_vec();
        for task in &mut early {
            task.standing.due_at = Some(timing.due(task.scheduled_at));
            task.standing.planned_at = None;
        }
        store::task::update(tx, &early).await?;
        for task in &mut matching {
            task.row = current_rows[&task.identity()].clone();
        }
        Ok(matching)
    }

    async fn scan_rows(&self, tx: &mut Conn, floor: Option<Timestamp>, limit: usize) -> Result<Scanned> {
        let Some(rows) = &self.deadline_rows else { return Ok(Scanned::default()) };
        let leased_keys = self.leased_keys.iter().copied().collect_vec();
        let tasks = rows.due(tx, self.trigger.id, floor, &leased_keys, limit).await?;
        let has_more = tasks.len() == limit;
        Ok(Scanned { tasks, has_more })
    }
}

/// The scans to try, in order. The timed scan goes first, unless its backlog would starve the other.
fn scan_order(source: &Source, position: &ScanPosition) -> Vec<Scan> {
    let mut scans = match source {
        Source::Queue(_) | Source::Outbox => vec![Scan::Timed, Scan::Keyed],
        Source::Deadline(_) => vec![Scan::Timed, Scan::Rows],
        _ => vec![Scan::Timed],
    };
    // A queue without an order key has keyed events only if an earlier version had one, so it seldom looks for them.
    let is_unordered_queue = matches!(source, Source::Queue(Pointers { order_key: None, .. }));
    let is_full_scan = position.after().is_none();
    if position.has_timed_backlog && (!is_unordered_queue || is_full_scan) {
        scans.reverse();
    }
    scans
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::worker::fixtures::at;

    #[test]
    fn a_backlog_of_timed_tasks_lets_the_keyed_events_go_first() {
        let mut position = ScanPosition::default();
        assert_eq!(scan_order(&Source::Outbox, &position), [Scan::Timed, Scan::Keyed]);
        position.has_timed_backlog = true;
        assert_eq!(scan_order(&Source::Outbox, &position), [Scan::Keyed, Scan::Timed]);
        assert_eq!(scan_order(&Source::Timer, &position), [Scan::Timed]);
    }

    #[test]
    fn a_queue_without_an_order_key_lets_keyed_events_go_first_only_in_a_full_scan() {
        let unordered = Source::Queue(Pointers::default());
        let mut position = ScanPosition::default();
        position.has_timed_backlog = true;
        assert_eq!(scan_order(&unordered, &position), [Scan::Keyed, Scan::Timed]);

        position.advance(Reached::Backlog((at(-5000), TaskId(7))), at(0)..at(3));
        assert_eq!(scan_order(&unordered, &position), [Scan::Timed, Scan::Keyed]);
        assert_eq!(scan_order(&Source::Outbox, &position), [Scan::Keyed, Scan::Timed]);
    }
}
