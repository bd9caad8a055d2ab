//! The `tasks` and `outbox` imports. What they are given is held back until the commit, so that it
//! costs a few statements for each run, and so that a timer's handler can set its own key again.

use std::collections::BTreeMap;

use itertools::{Either, Itertools};
use serde_json::value::RawValue;

use super::{Answer, Capabilities, Fault, Interrupt, Session};
use crate::{
    bindings::wit::{outbox, tasks},
    config::Limits,
    domain::{
        Invalid,
        budget::{Budget, Share},
        event::{self, Event},
        id::{TriggerId, VersionId},
        invalid,
        message::Message,
        require,
        task::Task,
        time::{self, Timestamp},
        trigger::Source,
    },
    store::{
        Conn, Result as StoreResult, data,
        db::{self, ASSURED_BYTES},
        queue, timer,
    },
};

/// The tasks that a run adds, moves and cancels.
pub struct FollowUps {
    events: BTreeMap<TriggerId, Vec<Event>>,
    /// The last word on each key. `None` cancels.
    timers: BTreeMap<TriggerId, BTreeMap<String, Option<Task>>>,
    count: usize,
    /// Their payloads.
    memory: Share,
}

impl FollowUps {
    pub(super) fn new(memory: &Budget) -> Self {
        Self { events: BTreeMap::new(), timers: BTreeMap::new(), count: 0, memory: memory.share() }
    }

    pub(super) fn touches_timer(&self, trigger: TriggerId, key: &str) -> bool {
        self.timers.get(&trigger).is_some_and(|timers| timers.contains_key(key))
    }

    fn reserve<'a>(
        &mut self,
        limits: Limits,
        count: usize,
        tasks: impl IntoIterator<Item = &'a Task>,
    ) -> Result<(), Invalid> {
        let bytes = tasks.into_iter().filter_map(|task| task.payload.as_ref()).map(String::len).sum::<usize>();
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

    /// Each with its trigger and key. A timer that is cancelled has no task.
    pub(super) fn into_list(self) -> impl Iterator<Item = (TriggerId, Option<String>, Option<Task>)> {
        let events = self.events.into_iter().flat_map(|(id, events)| {
            events.into_iter().map(move |event| (id, event.task.key.clone(), Some(event.task)))
        });
        events.chain(
            self.timers
                .into_iter()
                .flat_map(|(id, timers)| timers.into_iter().map(move |(key, task)| (id, Some(key), task))),
        )
    }

    /// Writes them, and returns when each of their triggers has something due.
    pub async fn store(
        self,
        conn: &mut Conn,
        version: VersionId,
        now: Timestamp,
    ) -> StoreResult<Vec<(TriggerId, Timestamp)>> {
        let mut due = Vec::new();
        for (trigger, events) in self.events {
            due.extend(events.iter().map(|event| (trigger, event.task.scheduled_at)).min());
            queue::enqueue(conn, trigger, &events.iter().collect_vec(), now).await?;
        }
        for (trigger, timers) in self.timers {
            let (set, cancelled): (Vec<_>, Vec<_>) =
                timers.into_iter().partition_map(|(key, timer)| timer.map_or(Either::Right(key), Either::Left));
            timer::set(conn, trigger, &set).await?;
            timer::cancel(conn, trigger, version, cancelled.iter().map(String::as_str).collect(), now).await?;
            due.extend(set.iter().map(|timer| (trigger, timer.scheduled_at)).min());
        }
        Ok(due)
    }
}

impl outbox::Host for Capabilities {
    async fn send(&mut self, outbox: String, messages: Vec<outbox::Message>) -> Answer<()> {
        answer!(self, |session| {
            session.afford_tasks(messages.len()).await?;
            session.send(&outbox, messages)
        })
    }
}

impl tasks::Host for Capabilities {
    async fn trigger(&mut self) -> Answer<String> {
        answer!(self, |session| Ok(session.run.trigger.name.clone()))
    }

    async fn enqueue(&mut self, queue: String, events: Vec<tasks::Event>) -> Answer<()> {
        answer!(self, |session| {
            session.afford_tasks(events.len()).await?;
            session.enqueue(&queue, &events)
        })
    }

    async fn set_timers(&mut self, trigger: String, timers: Vec<tasks::Timer>) -> Answer<()> {
        answer!(self, |session| {
            session.afford_tasks(timers.len()).await?;
            session.set_timers(&trigger, timers)
        })
    }

    async fn cancel_timers(&mut self, trigger: String, keys: Vec<String>) -> Answer<()> {
        answer!(self, |session| session.cancel_timers(&trigger, keys))
    }
}

impl Session {
    /// A task is refused only for what it has added itself.
    fn reserve<'a>(&mut self, count: usize, tasks: impl IntoIterator<Item = &'a Task>) -> Result<(), Fault> {
        match self.follow_ups.reserve(*self.limits(), count, tasks) {
            Err(_) if self.given.start > 0 => Err(Interrupt::NeedsOwnRun.into()),
            Ok(()) if self.follow_ups.memory.is_too_much(ASSURED_BYTES) => Err(db::Error::Crowded.into()),
            reserved => Ok(reserved?),
        }
    }

    fn enqueue(&mut self, queue: &str, events: &[tasks::Event]) -> Result<(), Fault> {
        let Some((trigger, Source::Queue(pointers))) = self.reach.triggers.get(queue) else {
            return Err(undeclared("queue", queue));
        };
        let now = self.now();
        let event = |event: &tasks::Event| {
            pointers.event(json(&event.payload)?, event.at.map(time::from_micros).transpose()?, now)
        };
        self.add(*trigger, events.iter().map(event).try_collect()?)
    }

    fn send(&mut self, outbox: &str, messages: Vec<outbox::Message>) -> Result<(), Fault> {
        let Some(&(trigger, Source::Outbox)) = self.reach.triggers.get(outbox) else {
            return Err(undeclared("outbox", outbox));
        };
        let mut events = Vec::new();
        for mut message in messages {
            let order_key = message.order_key.take();
            let (event, origin) = Message::from(message).into_event(order_key, &self.reach.values, self.now())?;
            if !self.reach.origins.contains(&origin) {
                return Err(data::Error::Denied(format!("the manifest does not declare the origin {origin}")).into());
            }
            events.push(event);
        }
        self.add(trigger, events)
    }

    fn add(&mut self, trigger: TriggerId, mut events: Vec<Event>) -> Result<(), Fault> {
        events.iter_mut().for_each(|event| event.task.trace.clone_from(&self.task().trace));
        self.reserve(events.len(), events.iter().map(|event| &event.task))?;
        self.follow_ups.events.entry(trigger).or_default().extend(events);
        self.note_write();
        Ok(())
    }

    fn set_timers(&mut self, trigger: &str, timers: Vec<tasks::Timer>) -> Result<(), Fault> {
        let task = |timer: tasks::Timer| {
            event::timer(timer.key, time::from_micros(timer.at)?, timer.payload.as_deref().map(json).transpose()?)
        };
        let timers: Vec<_> = timers.into_iter().map(task).try_collect()?;
        self.reserve(timers.len(), &timers)?;
        self.timers(trigger)?.extend(timers.into_iter().filter_map(|timer| Some((timer.key.clone()?, Some(timer)))));
        Ok(())
    }

    fn cancel_timers(&mut self, trigger: &str, keys: Vec<String>) -> Result<(), Fault> {
        keys.iter().try_for_each(|key| event::check_key(key))?;
        self.reserve(keys.len(), [])?;
        self.timers(trigger)?.extend(keys.into_iter().map(|key| (key, None)));
        Ok(())
    }

    fn timers(&mut self, name: &str) -> Result<&mut BTreeMap<String, Option<Task>>, Fault> {
        let Some(&(trigger, Source::Timer)) = self.reach.triggers.get(name) else {
            return Err(undeclared("timer", name));
        };
        self.note_write();
        Ok(self.follow_ups.timers.entry(trigger).or_default())
    }
}

fn json(payload: &str) -> Result<&RawValue, Invalid> {
    serde_json::from_str(payload).map_err(|error| invalid!("a payload is not JSON: {error}"))
}

fn undeclared(kind: &str, name: &str) -> Fault {
    data::Error::Denied(format!("the manifest declares no {kind} trigger `{name}`")).into()
}
