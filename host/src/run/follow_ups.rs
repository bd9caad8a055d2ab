//! The tasks that a run adds, moves and cancels. They are held back until the commit, so that they cost a few
//! statements for each run, and so that a timer's handler can set its own key again.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::{
    config::Limits,
    db,
    db::{ASSURED_BYTES, Conn},
    domain::{
        Invalid,
        budget::{Budget, Share},
        id::{TriggerId, VersionId},
        require,
        task::{Task, event::Event},
        time::Timestamp,
    },
    store::{queue, timer},
};

pub struct FollowUps {
    pub events: BTreeMap<TriggerId, Vec<Event>>,
    /// The last change to each timer, by its key. `None` cancels the timer.
    pub timers: BTreeMap<TriggerId, BTreeMap<String, Option<Task>>>,
    count: usize,
    /// Counts the payloads against the memory that all runs share.
    memory: Share,
}

impl FollowUps {
    pub fn new(memory: &Budget) -> Self {
        Self { events: BTreeMap::new(), timers: BTreeMap::new(), count: 0, memory: memory.share() }
    }

    pub fn touches_timer(&self, trigger: TriggerId, key: &str) -> bool {
        self.timers.get(&trigger).is_some_and(|timers| timers.contains_key(key))
    }

    /// Makes room for `count` more, with the payloads of `tasks`.
    pub fn reserve<'a>(
        &mut self,
        limits: Limits,
        count: usize,
        tasks: impl IntoIterator<Item = &'a Task>,
    ) -> Result<(), Invalid> {
        let payloads = tasks.into_iter().filter_map(|task| task.payload.as_ref());
        let bytes: usize = payloads.map(String::len).sum();
        require!(
            self.count + count <= limits.follow_ups as usize,
            "a run may add, move or cancel {} tasks at the most",
            limits.follow_ups
        );
        require!(
            self.memory.bytes() + bytes <= limits.call_size.0,
            "a run may add {} of payloads at the most",
            limits.call_size
        );
        self.count += count;
        self.memory.add(bytes);
        Ok(())
    }

    /// Whether the payloads take more than their share of the memory that all runs have.
    pub fn exhausts_memory(&self) -> bool {
        self.memory.is_too_much(ASSURED_BYTES)
    }

    /// Lists the tasks, each with its trigger and key. A timer that is cancelled has no task.
    pub fn into_list(self) -> impl Iterator<Item = (TriggerId, Option<String>, Option<Task>)> {
        let events = self.events.into_iter().flat_map(|(id, events)| {
            events.into_iter().map(move |event| (id, event.task.key.clone(), Some(event.task)))
        });
        let timers = self
            .timers
            .into_iter()
            .flat_map(|(id, timers)| timers.into_iter().map(move |(key, task)| (id, Some(key), task)));
        events.chain(timers)
    }

    /// Writes the tasks, and returns when each of their triggers has something due.
    pub(super) async fn store(
        self,
        conn: &mut Conn,
        version: VersionId,
        now: Timestamp,
    ) -> db::Result<Vec<(TriggerId, Timestamp)>> {
        let mut due = Vec::new();
        for (trigger, events) in self.events {
            due.extend(events.iter().map(|event| (trigger, event.task.scheduled_at)).min());
            queue::enqueue(conn, trigger, &events.iter().collect_vec(), now).await?;
        }
        for (trigger, timers) in self.timers {
            let mut set = Vec::new();
            let mut cancelled = Vec::new();
            for (key, change) in timers {
                match change {
                    Some(task) => set.push(task),
                    None => cancelled.push(key),
                }
            }
            timer::set(conn, trigger, &set).await?;
            timer::cancel(conn, trigger, version, cancelled.iter().map(String::as_str).collect(), now).await?;
            due.extend(set.iter().map(|timer| (trigger, timer.scheduled_at)).min());
        }
        Ok(due)
    }
}
