//! Takes events and timers from outside.

pub mod group_commit;
pub mod request_memory;

use std::sync::Arc;

use bytes::Bytes;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tracing::Instrument;

use self::{
    group_commit::{Receipt, Request},
    request_memory::RequestMemory,
};
use super::{
    Error, Result, triggers,
    triggers::{TriggerName, wrong_kind},
};
use crate::{
    domain::{
        task::{document::Reader, event},
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    host::Host,
    store,
    telemetry::traces,
};

/// Stores all the events of a body or none. A request that repeats an earlier one's `key` stores none.
#[expect(clippy::too_many_arguments)]
pub async fn enqueue(
    queues: &group_commit::GroupCommit,
    host: &Arc<Host>,
    name: &TriggerName,
    body: Bytes,
    memory: RequestMemory,
    key: Option<String>,
    at: Option<Timestamp>,
    trace: Option<&str>,
) -> Result<Receipt> {
    let trigger = triggers::find(host, name).await?;
    let Source::Queue(pointers) = trigger.source().clone() else { return Err(wrong_kind(&trigger, "queue")) };

    key.as_deref().map(event::check_key).transpose()?;
    let (envelope, max_bytes, now) =
        (trigger.settings().envelope, host.config.limits.request_size.0, host.db.clock().now());
    let (span, trace) = traces::intake(&trigger, trace);
    memory.take(Reader::memory_for(&body, max_bytes)).await?;
    let read = tokio::task::spawn_blocking(move || {
        let mut events =
            Reader { pointers: &pointers, envelope: envelope.as_deref(), max_bytes, at, now }.read(&body)?;
        events.iter_mut().for_each(|event| event.task.trace.clone_from(&trace));
        // Of the events, because gzip packs the same text differently each second.
        let digest =
            || events.iter().flat_map(|event| &event.task.payload).fold(Sha256::new(), Sha256::chain_update).finalize();
        let identity = key.map(|key| (key, hex::encode(digest())));
        Ok::<_, Error>(Request { events, identity, memory })
    });
    let request = read.await.map_err(|error| Error::Internal(error.to_string()))??;
    request.memory.keep(request.events.iter().map(|event| event.task.size()).sum()).await;
    group_commit::submit(queues, host, trigger, request).instrument(span).await
}

pub async fn set_timer(
    host: &Host,
    name: &TriggerName,
    key: String,
    at: Timestamp,
    payload: Option<&RawValue>,
) -> Result<()> {
    let trigger = find_timers(host, name).await?;

    let timer = event::timer(key, at, payload)?;
    group_commit::afford(host, &trigger, 1).await?;
    let set = || async {
        let (mut tx, _) = group_commit::begin(host, trigger.id).await?;
        store::timer::set(&mut tx, trigger.id, std::slice::from_ref(&timer)).await?;
        Ok(tx.commit().await?)
    };
    group_commit::patiently(Instant::now(), set().await, set).await?;
    host.signals.due(trigger.id, at);
    Ok(())
}

pub async fn cancel_timer(host: &Host, name: &TriggerName, key: &str) -> Result<()> {
    let trigger = find_timers(host, name).await?;
    event::check_key(key)?;
    let cancel = || async {
        let (mut tx, now) = group_commit::begin(host, trigger.id).await?;
        if store::timer::cancel(&mut tx, trigger.id, trigger.owner.version, vec![key], now).await? == 0 {
            return Err(Error::NotFound(format!("there is no timer `{key}`: it has run, or was never set")));
        }
        Ok(tx.commit().await?)
    };
    group_commit::patiently(Instant::now(), cancel().await, cancel).await
}

async fn find_timers(host: &Host, name: &TriggerName) -> Result<Trigger> {
    let trigger = triggers::find(host, name).await?;
    if *trigger.source() == Source::Timer { Ok(trigger) } else { Err(wrong_kind(&trigger, "timer")) }
}
