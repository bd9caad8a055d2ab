//! The tables of events and timers, each with what must become of it.

use super::{
    Due::{At, Never, Now},
    Expected::{Refused, Repeat},
    PAST, Rule, stored,
};
use crate::domain::{
    task::State::{Delayed, Pending, Queued},
    time::{EARLIEST, Timestamp},
};

const FUTURE: Timestamp = Timestamp::from_timestamp(4_000_000_000, 999_999_000).unwrap();
const LATEST: Timestamp = Timestamp::from_timestamp(253_402_300_799, 0).unwrap();
const YEAR_10000: Timestamp = Timestamp::from_timestamp(253_402_300_800, 0).unwrap();
const YEAR_0: Timestamp = Timestamp::from_timestamp(-62_135_596_801, 0).unwrap();
const KEY_BYTES: usize = 512;
const PAYLOAD_BYTES: usize = 256 * 1024;

pub(super) fn events() -> Vec<Rule> {
    let unordered = |payload: &str| Rule::event(None, payload);
    let keyed_at = |pointer: &str, payload: &str| Rule::event(Some(pointer), payload);
    let keyed = |payload: &str| keyed_at("/key", payload);
    let identified = |payload: &str| keyed(payload).with_id("/id");
    let queued = |key: &str| stored(Some(key), Queued, Never);
    let longest_key = "é".repeat(KEY_BYTES / 2);
    vec![
        // Payloads
        unordered("{}").gives(stored(None, Pending, Now)),
        unordered(&object_of(PAYLOAD_BYTES)).gives(stored(None, Pending, Now)),
        unordered(&object_of(PAYLOAD_BYTES + 1)).gives(Refused),
        unordered("[1]").gives(Refused),
        unordered("null").gives(Refused),
        unordered("").gives(Refused),
        unordered("{").gives(Refused),
        unordered("{} {}").gives(Refused),
        unordered(r#"{key: "d"}"#).gives(Refused),
        unordered(r#"{"key": 1,}"#).gives(Refused),
        // Escapes that are no text count only in a key.
        keyed(r#"{"key": "a", "note": "\u0000"}"#).gives(queued("a")),
        keyed(r#"{"key": "b", "note": "\ud83d"}"#).gives(queued("b")),
        keyed(r#"{"\ude00": ["\uDE00\uD83D"], "key": "c"}"#).gives(queued("c")),
        keyed(r#"{"key": "\ud83d\ude00", "note": "\u0000"}"#).gives(queued("😀")),
        keyed(r#"{"key": "\\u0000"}"#).gives(queued(r"\u0000")),
        keyed(r#"{"key": "a\u0000"}"#).gives(Refused),
        keyed(r#"{"key": "\ud83d"}"#).gives(Refused),
        // A key is a string, or a number as it is spelled.
        keyed(r#"{"key": "É "}"#).gives(queued("É ")),
        keyed(r#"{"key": 7}"#).gives(queued("7")),
        keyed(r#"{"key": 1.50}"#).gives(queued("1.50")),
        keyed(r#"{"key": -1E+2}"#).gives(queued("-1E+2")),
        keyed(r#"{"key": 123456789012345678901234}"#).gives(queued("123456789012345678901234")),
        keyed(&format!(r#"{{"key": "{longest_key}"}}"#)).gives(queued(&longest_key)),
        keyed(&format!(r#"{{"key": "{longest_key}x"}}"#)).gives(Refused),
        keyed(r#"{"key": ""}"#).gives(Refused),
        keyed(r#"{"key": null}"#).gives(Refused),
        keyed(r#"{"key": true}"#).gives(Refused),
        keyed(r#"{"key": ["a"]}"#).gives(Refused),
        keyed(r#"{"Key": "a"}"#).gives(Refused),
        keyed("{}").gives(Refused),
        // Pointers
        keyed_at("/a/b", r#"{"b": "outer", "a": {"b": "inner"}}"#).gives(queued("inner")),
        keyed_at("/a/b", r#"{"a": "text"}"#).gives(Refused),
        keyed_at("/a/b", r#"{"a": [{"b": "x"}]}"#).gives(Refused),
        keyed_at("/a.b", r#"{"a": {"b": "inner"}, "a.b": "dotted"}"#).gives(queued("dotted")),
        keyed_at("/a~1b/~0", r#"{"a/b": {"~": "escaped"}}"#).gives(queued("escaped")),
        keyed_at("/a, {b}", r#"{"a, {b}": "marks"}"#).gives(queued("marks")),
        keyed_at("/a/1", r#"{"a": ["first", 2.50]}"#).gives(queued("2.50")),
        keyed_at("/a/0/b", r#"{"a": [{"b": "first"}, {"b": "second"}]}"#).gives(queued("first")),
        keyed_at("/a/2", r#"{"a": ["first", "second"]}"#).gives(Refused),
        keyed_at("/a/-", r#"{"a": ["first"]}"#).gives(Refused),
        keyed_at("/a/-1", r#"{"a": ["first"]}"#).gives(Refused),
        keyed_at("/a/0", r#"{"a": {"0": "named"}}"#).gives(queued("named")),
        // Of members that have one name, the last counts.
        keyed(r#"{"key": "first", "key": [], "key": 2.50}"#).gives(queued("2.50")),
        keyed(r#"{"key": "first", "key": null}"#).gives(Refused),
        keyed_at("/a/b", r#"{"a": {"b": "first", "b": "last"}}"#).gives(queued("last")),
        keyed_at("/a/b", r#"{"a": {"b": 1, "b": 2}, "a": {"b": 3, "b": 4}}"#).gives(queued("4")),
        keyed(r#"{"key": "first", "k\u0065y": "last"}"#).gives(queued("last")),
        keyed(r#"{"key": 1, "m": {}, "m": {"key": 2, "key": 3}}"#).gives(queued("1")),
        keyed(r#"{"key": 1, "a\"b": {"key": 2, "key": 3}}"#).gives(queued("1")),
        keyed(&format!(r#"{{"key": 1, "list": [{}0]}}"#, r#"{"key": 2, "key": 3}, "#.repeat(5000))).gives(queued("1")),
        keyed(&format!(r#"{{{}"key": 2}}"#, r#""key": 1, "#.repeat(16))).gives(queued("2")),
        keyed_at("/a/1/b", r#"{"a": [{"b": 1, "b": 2}, {"b": 3, "b": 4}]}"#).gives(queued("4")),
        keyed_at("/a/b", r#"{"a": {"b": "first"}, "a": {}}"#).gives(Refused),
        // Times
        unordered("{}").at(YEAR_0).gives(Refused),
        unordered("{}").at(PAST).gives(stored(None, Pending, At(PAST))),
        unordered("{}").at(FUTURE).gives(stored(None, Pending, At(FUTURE))),
        unordered("{}").at(EARLIEST).gives(stored(None, Pending, At(EARLIEST))),
        unordered("{}").at(LATEST).gives(stored(None, Pending, At(LATEST))),
        unordered("{}").at(YEAR_10000).gives(Refused),
        keyed(r#"{"key": "a"}"#).at(PAST).gives(queued("a")),
        keyed(r#"{"key": "a"}"#).at(FUTURE).gives(stored(Some("a"), Delayed, At(FUTURE))),
        // An event follows the delayed events of its key whose time has come.
        keyed(r#"{"key": "a"}"#).behind_delayed("a", PAST).gives(stored(Some("a"), Delayed, At(PAST))),
        keyed(r#"{"key": "a"}"#).behind_delayed("a", FUTURE).gives(queued("a")),
        keyed(r#"{"key": "a"}"#).behind_delayed("A", PAST).gives(queued("a")),
        // Ids
        identified(r#"{"key": "a"}"#).gives(Refused),
        identified(r#"{"key": "a", "id": ""}"#).gives(Refused),
        identified(&format!(r#"{{"key": "a", "id": "{longest_key}x"}}"#)).gives(Refused),
        identified(r#"{"key": "b", "id": "e"}"#).after(r#"{"key": "a", "id": "e"}"#).gives(Repeat),
        identified(r#"{"key": "b", "id": "7"}"#).after(r#"{"key": "a", "id": 7}"#).gives(Repeat),
        identified(r#"{"key": "b", "id": 1, "id": 7}"#).after(r#"{"key": "a", "id": 7}"#).gives(Repeat),
        identified(r#"{"key": "b", "id": 7.0}"#).after(r#"{"key": "a", "id": 7}"#).gives(queued("b")),
        identified(r#"{"key": "b", "id": "E"}"#).after(r#"{"key": "a", "id": "e"}"#).gives(queued("b")),
        identified(r#"{"key": "b", "id": "e "}"#).after(r#"{"key": "a", "id": "e"}"#).gives(queued("b")),
        identified(r#"{"key": null, "id": "e"}"#).after(r#"{"key": "a", "id": "e"}"#).gives(Refused),
        unordered(r#"{"a": [7]}"#).with_id("/a/0").after(r#"{"a": [7, 8]}"#).gives(Repeat),
    ]
}

pub(super) fn timers() -> Vec<Rule> {
    let timer = |key: &str| Rule::timer(key, None).at(FUTURE);
    let carrying = |payload: &str| Rule::timer("k", Some(payload)).at(FUTURE);
    let pending = |key: &str, time: Timestamp| stored(Some(key), Pending, At(time));
    let longest_key = "é".repeat(KEY_BYTES / 2);
    vec![
        // Keys
        timer("007").gives(pending("007", FUTURE)),
        timer(&longest_key).gives(pending(&longest_key, FUTURE)),
        timer(&format!("{longest_key}x")).gives(Refused),
        timer("").gives(Refused),
        timer("a\0b").gives(Refused),
        // Times
        timer("k").at(PAST).gives(pending("k", PAST)),
        timer("k").at(EARLIEST).gives(pending("k", EARLIEST)),
        timer("k").at(LATEST).gives(pending("k", LATEST)),
        timer("k").at(YEAR_10000).gives(Refused),
        // A payload is any JSON, kept as it is spelled.
        carrying(r#"{"b": 1.50,  "b": "\u0000"}"#).gives(pending("k", FUTURE)),
        carrying("[1]").gives(pending("k", FUTURE)),
        carrying("null").gives(pending("k", FUTURE)),
        carrying(&object_of(PAYLOAD_BYTES)).gives(pending("k", FUTURE)),
        carrying(&object_of(PAYLOAD_BYTES + 1)).gives(Refused),
        carrying("[").gives(Refused),
        carrying("{a: 1}").gives(Refused),
        carrying("").gives(Refused),
        // Setting a key again replaces its timer.
        timer("k").after("1").gives(pending("k", FUTURE)),
        carrying("2").after("1").gives(pending("k", FUTURE)),
    ]
}

/// A JSON object that is so many bytes long, and has fewer characters.
fn object_of(bytes: usize) -> String {
    let frame = r#"{"é":""}"#.len();
    format!(r#"{{"é":"{}"}}"#, "x".repeat(bytes - frame))
}
