//! Events and timers, checked in one way whether they come by HTTP or from a handler.

use std::collections::HashMap;

use serde_json::value::RawValue;

use super::{
    Invalid, invalid, require,
    task::{Standing, State, Task},
    time::{self, Timestamp},
};

const MAX_KEY_BYTES: usize = 512;
const MAX_PAYLOAD_BYTES: usize = 256 * 1024;

/// Makes the task for an event, which is delivered at `at` or else now.
pub fn event(
    payload: &RawValue,
    order_key: Option<&str>,
    at: Option<Timestamp>,
    now: Timestamp,
) -> Result<Task, Invalid> {
    check_payload(payload)?;
    require!(payload.get().starts_with('{'), "an event must be a JSON object");
    let at = at.map_or(Ok(now), time::storable)?;
    let key = order_key.map(|pointer| key_at(payload, pointer)).transpose()?;
    let mut task = Task::new(key, at, Some(payload.get().to_owned()));
    if task.key.is_some() {
        task.standing =
            if at > now { Standing::new(State::Delayed, Some(at)) } else { Standing::new(State::Queued, None) };
    }
    Ok(task)
}

pub fn timer(key: String, at: Timestamp, payload: Option<&RawValue>) -> Result<Task, Invalid> {
    check_key(&key)?;
    payload.map(check_payload).transpose()?;
    Ok(Task::new(Some(key), time::storable(at)?, payload.map(|json| json.get().to_owned())))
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

/// Follows a JSON pointer through the raw text, so that a number too large for a float stays exact.
fn key_at(payload: &RawValue, pointer: &str) -> Result<String, Invalid> {
    let missing = || invalid!("the event has no string or number at `{pointer}`, its order key");
    let json = pointer_tokens(pointer).try_fold(payload, |json, token| member(json, &token)).ok_or_else(missing)?.get();
    let key = match json.as_bytes().first() {
        Some(b'"') => serde_json::from_str(json).map_err(|_| missing())?,
        Some(b'-' | b'0'..=b'9') => json.to_owned(),
        _ => return Err(missing()),
    };
    check_key(&key)?;
    Ok(key)
}

fn member<'a>(json: &'a RawValue, token: &str) -> Option<&'a RawValue> {
    if json.get().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(json.get()).ok()?;
        return items.get(token.parse::<usize>().ok()?).copied();
    }
    let members: HashMap<String, &RawValue> = serde_json::from_str(json.get()).ok()?;
    members.get(token).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(json: &str, pointer: &str) -> Result<String, Invalid> {
        key_at(serde_json::from_str(json).unwrap(), pointer)
    }

    #[test]
    fn finds_the_order_key() {
        assert_eq!(key(r#"{"id": 7}"#, "/id"), key(r#"{"id":"7"}"#, "/id"));
        assert_eq!(key(r#"{"a/b":[0,{"c":"é"}]}"#, "/a~1b/1/c").unwrap(), "é");
        assert_eq!(key(r#"{"id":123456789012345678901234}"#, "/id").unwrap(), "123456789012345678901234");
    }

    #[test]
    fn refuses_an_event_without_a_usable_key() {
        for json in ["{}", r#"{"id":null}"#, r#"{"id":{}}"#, r#"{"id":""}"#, r#"{"id":"\u0000"}"#] {
            assert!(key(json, "/id").is_err(), "{json}");
        }
    }
}
