//! Timers, one for each key.

use std::marker::PhantomData;

use serde::{
    Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{
    Error, Instant, Result, Trigger,
    bindings::wit::{manifest, tasks},
};

/// A set of timers whose payloads are `T`. They are set by HTTP or from a handler.
///
/// By default any payload is ignored.
pub struct Timers<T = IgnoredAny> {
    name: &'static str,
    carries: PhantomData<fn(T) -> T>,
}

impl<T> Timers<T> {
    /// Names a set of timers. Its trigger has the same name.
    pub const fn named(name: &'static str) -> Self {
        Self { name, carries: PhantomData }
    }

    /// The trigger that fires the timers.
    pub fn trigger(&self) -> Trigger<T>
    where
        T: DeserializeOwned,
    {
        Trigger::with_payload(self.name, manifest::Source::Timer)
    }

    /// Sets or moves timers that have no payload, if the run commits.
    pub fn set(&self, timers: impl IntoIterator<Item = (impl ToString, Instant)>) -> Result<()> {
        self.send(timers.into_iter().map(|(key, at)| timer(&key, at, None)).collect())
    }

    /// Sets or moves timers, each with a payload, if the run commits.
    pub fn set_with(&self, timers: impl IntoIterator<Item = (impl ToString, Instant, T)>) -> Result<()>
    where
        T: Serialize,
    {
        let mut encoded = Vec::new();
        for (key, at, payload) in timers {
            let payload = serde_json::to_string(&payload)?;
            encoded.push(timer(&key, at, Some(payload)));
        }
        self.send(encoded)
    }

    /// Cancels timers, if the run commits.
    pub fn cancel(&self, keys: impl IntoIterator<Item: ToString>) -> Result<()> {
        let keys: Vec<_> = keys.into_iter().map(|key| key.to_string()).collect();
        tasks::cancel_timers(self.name, &keys).map_err(Error::from_host)
    }

    fn send(&self, timers: Vec<tasks::Timer>) -> Result<()> {
        tasks::set_timers(self.name, &timers).map_err(Error::from_host)
    }
}

fn timer(key: &impl ToString, at: Instant, payload: Option<String>) -> tasks::Timer {
    tasks::Timer { key: key.to_string(), at: at.timestamp_micros(), payload }
}
