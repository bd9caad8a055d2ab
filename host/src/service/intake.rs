//! Takes events and timers from outside.

use serde_json::value::RawValue;

use super::{
    Error, Host, Result,
    triggers::{self, TriggerName, check_in_use, wrong_kind},
};
use crate::{
    domain::{
        event, require,
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    store::{self, db::Purpose},
};

/// The most events in one request.
const MAX_EVENTS: usize = 100_000;

/// Stores all the events of a body or none, and returns how many there were.
pub async fn enqueue(host: &Host, name: &TriggerName, body: &[u8], at: Option<Timestamp>) -> Result<usize> {
    let trigger = triggers::find(host, name).await?;
    let Source::Queue { order_key } = trigger.source() else { return Err(wrong_kind(&trigger, "queue")) };
    check_in_use(&trigger)?;
    let text = str::from_utf8(body).map_err(|error| Error::Malformed(format!("the body is not UTF-8: {error}")))?;
    let now = host.db.clock().now();
    let mut events = Vec::new();
    for (index, json) in split_events(text)?.into_iter().enumerate() {
        let place = || format!("event {} on line {}", index + 1, line_of(text, json.get()));
        events.push(event::event(json, order_key.as_deref(), at, now).map_err(|error| error.within(place()))?);
    }

    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    store::queue::enqueue(&mut tx, trigger.id, &events, now).await?;
    tx.commit().await?;
    host.signals.due(trigger.id, at.unwrap_or(now));
    Ok(events.len())
}

pub async fn set_timer(
    host: &Host,
    name: &TriggerName,
    key: String,
    at: Timestamp,
    payload: Option<&RawValue>,
) -> Result<()> {
    let trigger = find_timers(host, name).await?;
    check_in_use(&trigger)?;
    let timer = event::timer(key, at, payload)?;
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    store::timer::set(&mut tx, trigger.id, &[timer]).await?;
    tx.commit().await?;
    host.signals.due(trigger.id, at);
    Ok(())
}

pub async fn cancel_timer(host: &Host, name: &TriggerName, key: &str) -> Result<()> {
    let trigger = find_timers(host, name).await?;
    event::check_key(key)?;
    let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
    if store::timer::cancel(&mut tx, trigger.id, trigger.owner.version, vec![key], host.db.clock().now()).await? == 0 {
        return Err(Error::NotFound(format!("there is no timer `{key}`: it has run, or was never set")));
    }
    Ok(tx.commit().await?)
}

async fn find_timers(host: &Host, name: &TriggerName) -> Result<Trigger> {
    let trigger = triggers::find(host, name).await?;
    if *trigger.source() == Source::Timer { Ok(trigger) } else { Err(wrong_kind(&trigger, "timer")) }
}

/// Reads one JSON value, an array of them, or JSON Lines, and leaves each event's text as it is.
fn split_events(text: &str) -> Result<Vec<&RawValue>> {
    let malformed = |error| Error::Malformed(format!("the body is not JSON or JSON Lines: {error}"));
    let mut events = Vec::new();
    let mut values =
        serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter::<&RawValue>().peekable();
    if values.peek().is_none() {
        return Err(Error::Malformed("the body is empty: send a JSON object, an array or JSON Lines".into()));
    }
    for value in values {
        match value.map_err(malformed)? {
            array if array.get().starts_with('[') => {
                events.extend(serde_json::from_str::<Vec<&RawValue>>(array.get()).map_err(malformed)?)
            }
            single => events.push(single),
        }
        require!(events.len() <= MAX_EVENTS, "a request may have {MAX_EVENTS} events at the most");
    }
    Ok(events)
}

/// The line on which `part`, a slice of `text`, starts.
fn line_of(text: &str, part: &str) -> usize {
    text[..part.as_ptr().addr() - text.as_ptr().addr()].matches('\n').count() + 1
}
