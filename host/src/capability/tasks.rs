//! The `tasks` and `outbox` imports.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::value::RawValue;

use super::{Answer, Capabilities, Fault, Session};
use crate::{
    bindings::wit::{outbox, tasks},
    db,
    domain::{
        Invalid,
        id::TriggerId,
        invalid,
        task::{Task, event, event::Event, message::Message},
        time,
        trigger::Source,
    },
    run::Abort,
    tables,
};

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
        answer!(self, |session| Ok(session.tx.run.trigger.name.clone()))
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
        let limits = *self.limits();
        match self.tx.follow_ups.reserve(limits, count, tasks) {
            Err(_) if self.given.start > 0 => Err(Abort::NeedsOwnRun.into()),
            Ok(()) if self.tx.follow_ups.is_crowded() => Err(db::Error::Crowded.into()),
            reserved => Ok(reserved?),
        }
    }

    fn enqueue(&mut self, queue: &str, events: &[tasks::Event]) -> Result<(), Fault> {
        let Some((trigger, Source::Queue(pointers))) = self.tx.plugin.triggers.get(queue) else {
            return Err(undeclared("queue", queue));
        };
        let now = self.now();
        let event = |event: &tasks::Event| {
            pointers.event(json(&event.payload)?, event.at.map(time::from_micros).transpose()?, now)
        };
        self.add(*trigger, events.iter().map(event).try_collect()?)
    }

    fn send(&mut self, outbox: &str, messages: Vec<outbox::Message>) -> Result<(), Fault> {
        let Some(&(trigger, Source::Outbox)) = self.tx.plugin.triggers.get(outbox) else {
            return Err(undeclared("outbox", outbox));
        };
        let mut events = Vec::new();
        for mut message in messages {
            let order_key = message.order_key.take();
            let (event, origin) = Message::from(message).into_event(order_key, &self.tx.plugin.values, self.now())?;
            if !self.tx.plugin.origins.contains(&origin) {
                return Err(tables::Error::Denied(format!("the manifest does not declare the origin {origin}")).into());
            }
            events.push(event);
        }
        self.add(trigger, events)
    }

    fn add(&mut self, trigger: TriggerId, mut events: Vec<Event>) -> Result<(), Fault> {
        events.iter_mut().for_each(|event| event.task.trace.clone_from(&self.task().trace));
        self.reserve(events.len(), events.iter().map(|event| &event.task))?;
        self.tx.follow_ups.events.entry(trigger).or_default().extend(events);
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
        let Some(&(trigger, Source::Timer)) = self.tx.plugin.triggers.get(name) else {
            return Err(undeclared("timer", name));
        };
        self.note_write();
        Ok(self.tx.follow_ups.timers.entry(trigger).or_default())
    }
}

fn json(payload: &str) -> Result<&RawValue, Invalid> {
    serde_json::from_str(payload).map_err(|error| invalid!("a payload is not JSON: {error}"))
}

fn undeclared(kind: &str, name: &str) -> Fault {
    tables::Error::Denied(format!("the manifest declares no {kind} trigger `{name}`")).into()
}
