//! Takes events and timers from outside.

pub mod group_commit;
pub mod request_memory;
mod storage;

use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tracing::Instrument;

use self::{group_commit::GroupCommit, request_memory::RequestMemory, storage::Request};
use super::{Error, Result, lookup, retry};
use crate::{
    domain::{
        task::{document::Reader, event, event::Event},
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    host::Host,
    protocol::{intake::Receipt, trigger::TriggerName},
    store,
    telemetry::traces,
};

/// A body with events, and what has come with it.
pub struct Submission<'a> {
    pub body: Bytes,
    pub memory: RequestMemory,
    /// The idempotency key, by which a repeat of the request is known.
    pub key: Option<String>,
    /// When the events are to be delivered, if not now.
    pub at: Option<Timestamp>,
    /// The trace context of the sender.
    pub trace: Option<&'a str>,
}

/// Stores all the events of a body or none. A submission that repeats an earlier one's key stores none.
pub async fn enqueue(
    queues: &GroupCommit,
    host: &Arc<Host>,
    name: &TriggerName,
    submission: Submission<'_>,
) -> Result<Receipt> {
    let Submission { body, memory, key, at, trace } = submission;
    let trigger = lookup::trigger(host, name).await?;
    let Source::Queue(pointers) = trigger.source().clone() else { return Err(lookup::wrong_kind(&trigger, "queue")) };
    if let Some(key) = &key {
        event::check_key(key)?;
    }

    let envelope = trigger.settings().envelope;
    let max_bytes = host.config.limits.request_size.0;
    let now = host.db.clock().now();
    let (span, trace) = traces::intake(&trigger, trace);
    memory.take(Reader::memory_for(&body, max_bytes)).await?;
    let read = tokio::task::spawn_blocking(move || {
        let reader = Reader { pointers: &pointers, envelope: envelope.as_deref(), max_bytes, at, now };
        let mut events = reader.read(&body)?;
        for event in &mut events {
            event.task.trace.clone_from(&trace);
        }
        let identity = key.map(|key| (key, digest(&events)));
        Ok::<_, Error>(Request { events, identity, memory })
    });
    let request = read.await.map_err(|error| Error::Internal(error.to_string()))??;
    let size = request.events.iter().map(|event| event.task.size()).sum();
    request.memory.keep(size).await;
    group_commit::submit(queues, host, trigger, request).instrument(span).await
}

/// The digest is of the events and not of the body, because gzip packs the same text differently each second.
fn digest(events: &[Event]) -> String {
    let payloads = events.iter().flat_map(|event| &event.task.payload);
    hex::encode(payloads.fold(Sha256::new(), Sha256::chain_update).finalize())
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
