//! The `tasks` and `outbox` imports.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::value::RawValue;

use super::{Answer, Capabilities, ImportError, Session};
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
            session.take_task_quota(messages.len()).await?;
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
            session.take_task_quota(events.len()).await?;
            session.enqueue(&queue, &events)
        })
    }

    async fn set_timers(&mut self, trigger: String, timers: Vec<tasks::Timer>) -> Answer<()> {
        answer!(self, |session| {
            session.take_task_quota(timers.len()).await?;
            session.set_timers(&trigger, timers)
        })
    }

    async fn cancel_timers(&mut self, trigger: String, keys: Vec<String>) -> Answer<()> {
        answer!(self, |session| session.cancel_timers(&trigger, keys))
    }
}

impl Session {
    /// Makes room for follow-up tasks. A task is refused only for what it has added itself, so one that finds the
    /// room taken by earlier tasks gets a run of its own.
    fn reserve<'a>(&mut self, count: usize, tasks: impl IntoIterator<Item = &'a Task>) -> Result<(), ImportError> {
        let limits = *self.limits();
        match self.tx.follow_ups.reserve(limits, count, tasks) {
            Err(_) if !self.is_first_task() => Err(Abort::NeedsOwnRun.into()),
            Ok(()) if self.tx.follow_ups.exhausts_memory() => Err(db::Error::MemoryExhausted.into()),
            reserved => Ok(reserved?),
        }
    }

    fn enqueue(&mut self, queue: &str, events: &[tasks::Event]) -> Result<(), ImportError> {
        let Some((trigger, Source::Queue(pointers))) = self.tx.plugin.triggers.get(queue) else {
            return Err(undeclared("queue", queue));
        };
        let now = self.now();
        let mut converted = Vec::with_capacity(events.len());
        for event in events {
            let payload = json(&event.payload)?;
            let at = event.at.map(time::from_micros).transpose()?;
            converted.push(pointers.event(payload, at, now)?);
        }
        self.add_events(*trigger, converted)
    }

    fn send(&mut self, outbox: &str, messages: Vec<outbox::Message>) -> Result<(), ImportError> {
        let Some(&(trigger, Source::Outbox)) = self.tx.plugin.triggers.get(outbox) else {
            return Err(undeclared("outbox", outbox));
        };
        let mut events = Vec::new();
        for mut message in messages {
            let order_key = message.order_key.take();
            let (event, origin) = Message::from(message).into_event(order_key, &self.tx.plugin.values, self.now())?;
            if !self.tx.plugin.origins.contains(&origin) {
                let message = format!("the manifest does not declare the origin {origin}");
                return Err(tables::Error::Denied(message).into());
            }
            events.push(event);
        }
        self.add_events(trigger, events)
    }

    fn add_events(&mut self, trigger: TriggerId, mut events: Vec<Event>) -> Result<(), ImportError> {
        for event in &mut events {
            event.task.trace.clone_from(&self.task().trace);
        }
        self.reserve(events.len(), events.iter().map(|event| &event.task))?;
        self.tx.follow_ups.events.entry(trigger).or_default().extend(events);
        self.note_write();
        Ok(())
    }

    fn set_timers(&mut self, trigger: &str, timers: Vec<tasks::Timer>) -> Result<(), ImportError> {
        let timers: Vec<Task> = timers.into_iter().map(timer_task).try_collect()?;
        self.reserve(timers.len(), &timers)?;
        let changes = self.timer_changes(trigger)?;
        for timer in timers {
            if let Some(key) = timer.key.clone() {
                changes.insert(key, Some(timer));
            }
        }
        Ok(())
    }

    fn cancel_timers(&mut self, trigger: &str, keys: Vec<String>) -> Result<(), ImportError> {
        keys.iter().try_for_each(|key| event::check_key(key))?;
        self.reserve(keys.len(), [])?;
        let changes = self.timer_changes(trigger)?;
        changes.extend(keys.into_iter().map(|key| (key, None)));
        Ok(())
    }

    /// The run's changes to the timers of the trigger with this name, for a call that adds to them.
    fn timer_changes(&mut self, name: &str) -> Result<&mut BTreeMap<String, Option<Task>>, ImportError> {
        let Some(&(trigger, Source::Timer)) = self.tx.plugin.triggers.get(name) else {
            return Err(undeclared("timer", name));
        };
        self.note_write();
        Ok(self.tx.follow_ups.timers.entry(trigger).or_default())
    }
}

fn timer_task(timer: tasks::Timer) -> Result<Task, Invalid> {
    let at = time::from_micros(timer.at)?;
    let payload = timer.payload.as_deref().map(json).transpose()?;
    event::timer(timer.key, at, payload)
}

fn json(payload: &str) -> Result<&RawValue, Invalid> {
    serde_json::from_str(payload).map_err(|error| invalid!("a payload is not JSON: {error}"))
}

fn undeclared(kind: &str, name: &str) -> ImportError {
    tables::Error::Denied(format!("the manifest declares no {kind} trigger `{name}`")).into()
}
