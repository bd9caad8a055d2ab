//! Queues of events.

use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Error, Instant, Result, Trigger,
    bindings::wit::{manifest, tasks},
};

/// A queue whose events are `T`, as JSON objects. They come by HTTP or from a handler.
pub struct Queue<T> {
    name: &'static str,
    order_key: Option<&'static str>,
    id: Option<&'static str>,
    carries: PhantomData<fn(T) -> T>,
}

impl<T> Queue<T> {
    /// A queue whose events run in any order.
    pub const fn named(name: &'static str) -> Self {
        Self { name, order_key: None, id: None, carries: PhantomData }
    }

    /// Events that agree at this JSON pointer run in order, and never at once.
    pub const fn ordered_by(self, pointer: &'static str) -> Self {
        Self { order_key: Some(pointer), ..self }
    }

    /// An event is dropped if one that agrees with it at this JSON pointer has come in the last seven days.
    pub const fn identified_by(self, pointer: &'static str) -> Self {
        Self { id: Some(pointer), ..self }
    }
}

impl<T: DeserializeOwned> Queue<T> {
    /// The trigger that delivers the events.
    pub fn trigger(&self) -> Trigger<T> {
        let queue = manifest::Queue { order_key: self.order_key.map(str::to_owned), id: self.id.map(str::to_owned) };
        Trigger::with_payload(self.name, manifest::Source::Queue(queue))
    }
}

impl<T: Serialize> Queue<T> {
    /// Adds events, if the run commits.
    pub fn enqueue(&self, events: impl IntoIterator<Item = T>) -> Result<()> {
        self.send(events, None)
    }

    /// Adds events that are delivered at a later time, if the run commits.
    pub fn enqueue_at(&self, at: Instant, events: impl IntoIterator<Item = T>) -> Result<()> {
        self.send(events, Some(at.timestamp_micros()))
    }

    fn send(&self, events: impl IntoIterator<Item = T>, at: Option<i64>) -> Result<()> {
        let event = |event| Ok(tasks::Event { payload: serde_json::to_string(&event)?, at });
        let events = events.into_iter().map(event).collect::<Result<Vec<_>>>()?;
        tasks::enqueue(self.name, &events).map_err(Error::from_host)
    }
}
