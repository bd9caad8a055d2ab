//! Takes events and timers from outside.

pub mod group_commit;
mod reading;
pub mod request_memory;
mod storage;

use std::sync::Arc;

use serde_json::value::RawValue;
use tracing::Instrument;

pub use self::reading::Submission;
use self::{
    group_commit::GroupCommit,
    reading::{Content, Queue},
    request_memory::RequestMemory,
    storage::Request,
};
use super::{Error, Result, lookup, retry};
use crate::{
    domain::{
        task::event,
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    host::Host,
    protocol::{intake::Receipt, trigger::TriggerName},
    store,
    telemetry::traces,
};

pub enum Answer {
    Receipt(Receipt),
    /// The text with which a provider has tried the URL. Nothing is stored.
    Challenge(String),
}

/// Stores all the events of a body or none. A submission that repeats an earlier one's key stores none.
pub async fn enqueue(
    queues: &GroupCommit,
    host: &Arc<Host>,
    name: &TriggerName,
    submission: Submission,
    memory: RequestMemory,
) -> Result<Answer> {
    let trigger = lookup::trigger(host, name).await?;
    let Source::Queue(pointers) = trigger.source().clone() else { return Err(lookup::wrong_kind(&trigger, "queue")) };
    let queue = Queue { pointers, settings: trigger.settings(), max_bytes: host.config.limits.request_size.0 };
    let senders_trace = submission.headers.get(traces::HEADER).and_then(|trace| trace.to_str().ok());
    let (span, trace) = traces::intake(&trigger, senders_trace);

    memory.take(queue.memory_for(&submission)?).await?;
    let now = host.db.clock().now();
    // The memory goes along, because the reading goes on if the client hangs up.
    let read = tokio::task::spawn_blocking(move || (queue.read(submission, now), memory));
    let (content, memory) = read.await.map_err(|error| Error::Internal(error.to_string()))?;
    let (mut events, identity) = match content? {
        Content::Events(events, identity) => (events, identity),
        Content::Challenge(text) => return Ok(Answer::Challenge(text)),
    };
    for event in &mut events {
        event.task.trace.clone_from(&trace);
    }

    memory.keep(events.iter().map(|event| event.task.size()).sum()).await;
    let request = Request { events, identity, _memory: memory };
    group_commit::submit(queues, host, trigger, request).instrument(span).await.map(Answer::Receipt)
}

pub async fn set_timer(
    host: &Host,
    name: &TriggerName,
    key: String,
    at: Timestamp,
    payload: Option<&RawValue>,
) -> Result<()> {
    let trigger = find_timer_trigger(host, name).await?;

    let timer = event::timer(key, at, payload)?;
    storage::check_team_quota(host, &trigger, 1).await?;
    let set = || async {
        let (mut tx, _) = storage::begin(host, trigger.id).await?;
        store::timer::set(&mut tx, trigger.id, std::slice::from_ref(&timer)).await?;
        Ok(tx.commit().await?)
    };
    retry::while_locked(set).await?;
    host.signals.due(trigger.id, at);
    Ok(())
}

pub async fn cancel_timer(host: &Host, name: &TriggerName, key: &str) -> Result<()> {
    let trigger = find_timer_trigger(host, name).await?;
    event::check_key(key)?;
    let cancel = || async {
        let (mut tx, now) = storage::begin(host, trigger.id).await?;
        let cancelled = store::timer::cancel(&mut tx, trigger.id, trigger.owner.version, vec![key], now).await?;
        if cancelled == 0 {
            return Err(Error::NotFound(format!("there is no timer `{key}`: it has run, or was never set")));
        }
        Ok(tx.commit().await?)
    };
    retry::while_locked(cancel).await
}

async fn find_timer_trigger(host: &Host, name: &TriggerName) -> Result<Trigger> {
    let trigger = lookup::trigger(host, name).await?;
    if *trigger.source() == Source::Timer { Ok(trigger) } else { Err(lookup::wrong_kind(&trigger, "timer")) }
}
