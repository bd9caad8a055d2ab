//! Finds a trigger's due tasks. There are three places, or lanes, where they can be:
//!
//! - **timed**: stored tasks with a due time. Ticks, timers, events without a key, and every retry.
//! - **keyed**: events in their keys' order.
//! - **rows**: a deadline's rows, which are not stored as tasks.
//!
//! A trigger uses the first and one other at the most, and a batch comes from one lane.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::scan_position::{Position, Reached, ScanPosition};
use crate::{
    db::{Conn, Page, Result},
    domain::{
        id::TaskId,
        schedule,
        task::{State, Task, batch_len, event::Pointers},
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    store,
    store::{lease::Lease, queue, queue::Barrier},
    tables::{DeadlineRows, Schema},
};

/// The most events that one claim sets aside before it lets others have a turn.
const MAX_WITHHELD: usize = 10_000;

pub struct Taken {
    pub tasks: Vec<Task>,
    /// When there will be more.
    pub next: Option<Timestamp>,
    /// If the timed lane has been read in the order of its due times.
    pub reached: Option<Reached>,
}

#[derive(Default)]
struct Found {
    tasks: Vec<Task>,
    /// The lane may have more that is due now.
    more: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Lane {
    Timed,
    Keyed,
    Rows,
}

pub struct BatchFinder<'a> {
    trigger: &'a Trigger,
    watch: Option<DeadlineRows<'a>>,
    leased_ids: Vec<TaskId>,
    leased_keys: HashSet<&'a str>,
    now: Timestamp,
}

impl<'a> BatchFinder<'a> {
    pub fn new(trigger: &'a Trigger, schema: &'a Schema, leases: &'a [Lease], now: Timestamp) -> Result<Self> {
        Ok(Self {
            trigger,
            watch: DeadlineRows::of(trigger, schema, now)?,
            leased_ids: leases.iter().flat_map(|lease| &lease.held.ids).copied().collect(),
            leased_keys: leases.iter().flat_map(|lease| &lease.held.keys).map(String::as_str).collect(),
            now,
        })
    }

    /// Takes a batch. A deadline's next row is looked for up to `horizon`.
    pub async fn take(&self, tx: &mut Conn, position: &mut ScanPosition, horizon: Timestamp) -> Result<Taken> {
        let policy = self.trigger.policy();
        let batch = policy.rate.map_or(policy.batch, |rate| rate.step().min(policy.batch)) as usize;
        let limit = position.window.map_or(batch, |window| window.min(batch));
        let mut lanes = match self.trigger.source() {
            Source::Queue(_) | Source::Outbox => vec![Lane::Timed, Lane::Keyed],
            Source::Deadline(_) => vec![Lane::Timed, Lane::Rows],
            _ => vec![Lane::Timed],
        };
        // A queue without an order key has keyed events only if an earlier version had one.
        let has_keys = !matches!(self.trigger.source(), Source::Queue(Pointers { order_key: None, .. }));
        if std::mem::take(&mut position.timed_last) && (has_keys || position.after().is_none()) {
            lanes.reverse();
        }

        let (mut found, mut reached) = (Found::default(), None);
        for lane in lanes {
            if !found.tasks.is_empty() {
                found.more = true;
                break;
            }
            let Found { mut tasks, more } = match lane {
                Lane::Timed => self.timed(tx, position.after(), limit).await?,
                Lane::Keyed => self.keyed(tx, &mut position.last_key, limit).await?,
                Lane::Rows => self.rows(tx, position.floor, limit).await?,
            };
            let more = more || batch_len(&tasks) < tasks.len();
            tasks.truncate(batch_len(&tasks));
            match lane {
                Lane::Timed => {
                    let last = tasks.last().and_then(|task| task.standing.due_at.zip(task.id));
                    reached = if more { last.map(Reached::Backlog) } else { Some(Reached::End) };
                    position.timed_last = more;
                }
                Lane::Keyed => {
                    position.last_key =
                        tasks.last().and_then(|task| task.key.clone()).unwrap_or(position.last_key.clone())
                }
                Lane::Rows => {}
            }
            found = Found { tasks, more: more || found.more };
        }
        let next = if found.more { Some(self.now) } else { self.next(tx, horizon).await? };
        Ok(Taken { tasks: found.tasks, next, reached: reached.filter(|_| !self.trigger.source().is_schedule()) })
    }

    async fn next(&self, tx: &mut Conn, horizon: Timestamp) -> Result<Option<Timestamp>> {
        let task = store::task::next_due(tx, self.trigger.id, self.now).await?;
        let row = match &self.watch {
            Some(watch) => watch.next(tx, horizon).await?,
            None => None,
        };
        Ok(task.into_iter().chain(row).min())
    }

    fn is_leased(&self, task: &Task) -> bool {
        task.key.as_deref().is_some_and(|key| self.leased_keys.contains(key))
    }

    async fn timed(&self, tx: &mut Conn, after: Option<Position>, limit: usize) -> Result<Found> {
        if self.trigger.schedule().is_some_and(|schedule| schedule.runs_in_order()) {
            return self.next_occurrence(tx).await;
        }
        let leased_keys = self.leased_keys.iter().copied().collect_vec();
        let Page { rows: mut tasks, cut, .. } =
            store::task::due(tx, self.trigger, (&self.leased_ids, &leased_keys), after, self.now, limit).await?;
        let more = cut.is_some() || tasks.len() == limit;
        if let Some(watch) = self.watch.as_ref().filter(|_| !tasks.is_empty()) {
            tasks = self.with_rows(tx, watch, tasks).await?;
        }
        Ok(Found { tasks, more })
    }

    /// A schedule's own occurrences go before those that were asked for. Within each group, one that
    /// waits for its retry holds back the later ones.
    async fn next_occurrence(&self, tx: &mut Conn) -> Result<Found> {
        for key in [None, Some(schedule::MANUAL), Some(schedule::BACKFILL)] {
            let first = store::task::first(tx, self.trigger.id, key).await?;
            if let Some(task) = first.filter(|task| task.standing.due_at <= Some(self.now)) {
                return Ok(Found { tasks: vec![task], more: true });
            }
        }
        Ok(Found::default())
    }

    /// Gives a deadline's stored tasks their rows as they are now, and cancels those that have none.
    async fn with_rows(&self, tx: &mut Conn, watch: &DeadlineRows<'_>, tasks: Vec<Task>) -> Result<Vec<Task>> {
        let current = watch.current(tx, &tasks.iter().collect_vec()).await?;
        let rows: HashMap<_, _> = current.iter().map(|task| (task.identity(), &task.row)).collect();
        let timing = self.trigger.timing();
        let (mut matching, gone): (Vec<_>, Vec<_>) = tasks
            .into_iter()
            .partition(|task| rows.contains_key(&task.identity()) && timing.includes(task.scheduled_at));
        store::results::cancel_unmatched(tx, self.trigger, &gone, self.now).await?;

        // The offset may have been raised since they were stored.
        let mut early = matching.extract_if(.., |task| timing.due(task.scheduled_at) > self.now).collect_vec();
        for task in &mut early {
            task.standing.due_at = Some(timing.due(task.scheduled_at));
            task.standing.planned_at = None;
        }
        store::task::update(tx, &early).await?;
        for task in &mut matching {
            task.row = rows[&task.identity()].clone();
        }
        Ok(matching)
    }

    async fn rows(&self, tx: &mut Conn, floor: Option<Timestamp>, limit: usize) -> Result<Found> {
        let Some(watch) = &self.watch else { return Ok(Found::default()) };
        let leased = self.leased_keys.iter().copied().collect_vec();
        let tasks = watch.due(tx, self.trigger.id, floor, &leased, limit).await?;
        Ok(Found { more: tasks.len() == limit, tasks })
    }

    /// Reads on from the last key, round to the start, until it finds keys that are free.
    async fn keyed(&self, tx: &mut Conn, last_key: &mut String, limit: usize) -> Result<Found> {
        let mut has_more = queue::promote(tx, self.trigger.id, self.now).await?;
        let mut from_start = last_key.is_empty();
        let mut withheld = 0;
        while withheld < MAX_WITHHELD {
            let Page { rows: mut page, cut, .. } =
                store::task::after_key(tx, self.trigger.id, State::Queued, last_key, limit).await?;
            let full = cut.is_some() || page.len() == limit;
            // A key that is not UTF-8 may sort earlier as it is read than as it is stored.
            let end = page.last().and_then(|task| task.key.clone()).filter(|end| full && end > last_key);
            page.retain(|task| !self.is_leased(task));
            let offered = page.len();
            has_more |= self.apply_barriers(tx, &mut page).await?;
            withheld += offered - page.len();
            // A run holds its keys until its slowest message has been answered, so it takes only one.
            if *self.trigger.source() == Source::Outbox && !page.is_empty() {
                page.truncate(page.iter().take_while(|task| task.key == page[0].key).count());
                return Ok(Found { tasks: page, more: true });
            }
            if !page.is_empty() {
                return Ok(Found { tasks: page, more: full || !from_start || has_more });
            }
            *last_key = end.unwrap_or_default();
            if last_key.is_empty() && std::mem::replace(&mut from_start, true) {
                return Ok(Found { tasks: Vec::new(), more: has_more });
            }
        }
        Ok(Found { tasks: Vec::new(), more: true })
    }

    /// Takes the events that may not run yet out of a page, and out of later claims' way. Of keys that
    /// are free again it releases the next events, and tells whether there were any.
    async fn apply_barriers(&self, tx: &mut Conn, page: &mut Vec<Task>) -> Result<bool> {
        let keys = page.iter().filter_map(|task| task.key.as_deref()).dedup().collect_vec();
        if keys.is_empty() {
            return Ok(false);
        }
        let barriers = queue::barriers(tx, self.trigger.id, &keys, self.trigger.policy().on_dead).await?;
        let is_behind = |task: &mut Task| match task.key.as_ref().and_then(|key| barriers.get(key)) {
            None => false,
            Some(Barrier::Blocked) => true,
            Some(&Barrier::WithheldFrom(first)) => task.id > Some(first),
        };
        let behind = page.extract_if(.., is_behind).filter_map(|task| task.id).collect_vec();
        queue::withhold(tx, &behind).await?;

        let free = barriers.iter().filter(|(_, barrier)| **barrier != Barrier::Blocked);
        let free = free.map(|(key, _)| key.as_str()).collect_vec();
        queue::release(tx, self.trigger.id, &free).await?;
        Ok(!free.is_empty())
    }
}
