//! Events and timers, checked in one way whether they come by HTTP or from a handler.

use chrono::TimeDelta;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Standing, State, Task};
use crate::domain::{Invalid, invalid, require, time, time::Timestamp};

const MAX_KEY_BYTES: usize = 512;
pub const MAX_PAYLOAD_BYTES: usize = 256 * 1024;

/// How long a queue remembers the ids of events and requests. The migrations repeat this value.
pub const IDS_KEPT: TimeDelta = TimeDelta::days(7);

/// Where a queue finds what it must know of each event, as JSON pointers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Pointers {
    pub order_key: Option<String>,
    pub id: Option<String>,
}

/// A task on its way into a queue or an outbox.
#[derive(Debug)]
pub struct Event {
    /// The id by which a repeat of the event is recognised.
    pub id: Option<String>,
    pub task: Task,
}

impl Event {
    pub fn new(key: Option<String>, id: Option<String>, payload: String, at: Timestamp, now: Timestamp) -> Self {
        let mut task = Task::new(key, at, Some(payload));
        if task.key.is_some() {
            task.standing =
                if at > now { Standing::new(State::Delayed, Some(at)) } else { Standing::new(State::Queued, None) };
        }
        task.standing.planned_at = (at == now).then_some(now);
        Self { id, task }
    }
}

impl Pointers {
    /// Checks an event, which is delivered at `at` or else now.
    pub fn event(&self, payload: &RawValue, at: Option<Timestamp>, now: Timestamp) -> Result<Event, Invalid> {
        check_payload(payload)?;
        require!(payload.get().starts_with('{'), "an event must be a JSON object");
        let find = |pointer: &Option<String>, what| {
            pointer.as_deref().map(|pointer| key_at(payload, pointer, what)).transpose()
        };
        let at = at.map_or(Ok(now), time::storable)?;
        let order_key = find(&self.order_key, "order key")?;
        let id = find(&self.id, "id")?;
        Ok(Event::new(order_key, id, payload.get().to_owned(), at, now))
    }
}

pub fn timer(key: String, at: Timestamp, payload: Option<&RawValue>) -> Result<Task, Invalid> {
    check_key(&key)?;
    payload.map(check_payload).transpose()?;
    let at = time::storable(at)?;
    let payload = payload.map(|json| json.get().to_owned());
    Ok(Task::new(Some(key), at, payload))
}

pub fn check_key(key: &str) -> Result<(), Invalid> {
    require!(
        (1..=MAX_KEY_BYTES).contains(&key.len()),
        "a key must be 1 to {MAX_KEY_BYTES} bytes long, not {}",
        key.len()
    );
    require!(!key.contains('\0'), "a key cannot contain NUL");
    Ok(())
}

fn check_payload(payload: &RawValue) -> Result<(), Invalid> {
    let bytes = payload.get().len();
    require!(bytes <= MAX_PAYLOAD_BYTES, "a payload may be {MAX_PAYLOAD_BYTES} bytes long, not {bytes}");
    Ok(())
}

/// The steps of a JSON pointer.
pub fn pointer_tokens(pointer: &str) -> impl Iterator<Item = String> {
    pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~"))
}

pub fn check_pointer(pointer: &str) -> Result<(), Invalid> {
    require!(pointer.starts_with('/'), "`{pointer}` is not a JSON pointer such as `/{pointer}`");
    require!(!pointer.contains('\0'), "a JSON pointer cannot contain NUL");
    Ok(())
}

/// Follows a JSON pointer through the raw text, so that a number too large for a float stays exact.
pub fn follow<'a>(json: &'a RawValue, pointer: &str) -> Option<&'a RawValue> {
    pointer_tokens(pointer).try_fold(json, |json, token| member(json, &token))
}

fn key_at(payload: &RawValue, pointer: &str, what: &str) -> Result<String, Invalid> {
    let missing = || invalid!("the event has no string or number at `{pointer}`, its {what}");
    let json = follow(payload, pointer).ok_or_else(missing)?.get();
    let key = match json.as_bytes().first() {
        Some(b'"') => serde_json::from_str(json).map_err(|_| missing())?,
        Some(b'-' | b'0'..=b'9') => json.to_owned(),
        _ => return Err(missing()),
    };
    check_key(&key)?;
    Ok(key)
}

/// An array's item or an object's member. Of members that share a name, the last counts.
fn member<'a>(json: &'a RawValue, token: &str) -> Option<&'a RawValue> {
    match json.get().as_bytes().first()? {
        b'[' => parts(json).nth(token.parse().ok()?),
        b'{' => parts(json).tuples().filter(|(name, _)| is_named(name, token)).map(|(_, value)| value).last(),
        _ => None,
    }
}

fn is_named(name: &RawValue, token: &str) -> bool {
    let quoted = name.get();
    if quoted.contains('\\') {
        return serde_json::from_str::<String>(quoted).is_ok_and(|name| name == token);
    }
    quoted[1..quoted.len() - 1] == *token
}

/// An array's items, or an object's names and values by turns. They come one by one, because a
/// list of them could take many times the memory of their text.
pub fn parts(container: &RawValue) -> impl Iterator<Item = &RawValue> {
    let mut rest = &container.get()[1..];
    std::iter::from_fn(move || {
        let start = rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        if start.starts_with([']', '}']) {
            return None;
        }
        let mut parser = serde_json::Deserializer::from_str(start);
        let part = <&RawValue>::deserialize(&mut parser).ok()?;
        rest = &start[part.get().len()..];
        Some(part)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(json: &str, pointer: &str) -> Result<String, Invalid> {
        key_at(serde_json::from_str(json).unwrap(), pointer, "order key")
    }

    #[test]
    fn finds_the_order_key() {
        assert_eq!(key(r#"{"id": 7}"#, "/id"), key(r#"{"id":"7"}"#, "/id"));
        assert_eq!(key(r#"{"a/b":[0,{"c":"é"}]}"#, "/a~1b/1/c").unwrap(), "é");
        assert_eq!(key(r#"{ "\ud83d" : [ ] , "id" : 1 , "\u0069d" : 2 }"#, "/id").unwrap(), "2");
        assert_eq!(key(r#"{"id":123456789012345678901234}"#, "/id").unwrap(), "123456789012345678901234");
    }

    #[test]
    fn refuses_an_event_without_a_usable_key() {
        for json in ["{}", r#"{"id":null}"#, r#"{"id":{}}"#, r#"{"id":""}"#, r#"{"id":"\u0000"}"#] {
            assert!(key(json, "/id").is_err(), "{json}");
        }
    }
}
