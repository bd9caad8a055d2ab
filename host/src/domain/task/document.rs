//! Reads the events in a request's body, as partners and their tools write them.

use std::{borrow::Cow, io::Read};

use flate2::read::MultiGzDecoder;
use itertools::Either;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    event,
    event::{Event, Pointers},
    webhook,
};
use crate::domain::{Invalid, invalid, time::Timestamp};

const MAX_EVENTS: usize = 100_000;
/// The first bytes of gzip data. No JSON text starts with them.
const GZIP: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Malformed(String),
    #[error("a request may have {MAX_EVENTS} events: send them in several")]
    TooMany,
    #[error("unpacked, the body is longer than {0} bytes: send the events in several requests")]
    TooLong(usize),
    #[error("the queue's `headers` would add more than {0} bytes to the events: send them in several requests")]
    TooManyHeaders(usize),
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

pub struct Reader<'a> {
    pub pointers: &'a Pointers,
    /// A JSON pointer to the events inside each document.
    pub envelope: Option<&'a str>,
    /// The JSON of the request's headers that each event is to have.
    pub headers: Option<&'a str>,
    pub max_bytes: usize,
    pub at: Option<Timestamp>,
    pub now: Timestamp,
}

impl Reader<'_> {
    /// The most memory that reading a body takes: its text unpacked or decoded, and its events.
    pub fn memory_for(body: &[u8], headers: Option<&str>, max_bytes: usize) -> usize {
        let text = if body.starts_with(&GZIP) { max_bytes } else { body.len() };
        let events = (text / "{}".len()).min(MAX_EVENTS);
        let headers = (events * headers.map_or(0, str::len)).min(max_bytes);
        2 * text + headers + events * size_of::<Event>()
    }

    /// Reads one JSON value, an array of them, or JSON Lines. Each event's text is kept as it is.
    pub fn read(&self, body: &[u8]) -> Result<Vec<Event>, Unreadable> {
        let body = unpack(body, self.max_bytes)?;
        let text = decode(&body)?;
        if text.trim().is_empty() {
            return Err(Unreadable::Malformed("the body is empty: send a JSON object, an array or JSON Lines".into()));
        }
        let line = |part: &str| line_at(&text, part.as_ptr().addr() - text.as_ptr().addr());
        let mut rest = &*text;
        let mut events = Vec::new();
        // Files that have been joined have a byte-order mark each.
        while let start = rest.trim_start_matches([' ', '\t', '\r', '\n', '\u{feff}'])
            && !start.is_empty()
        {
            let mut parser = serde_json::Deserializer::from_str(start);
            let mut content = <&RawValue>::deserialize(&mut parser).map_err(|error| malformed(line(start), &error))?;
            rest = &start[content.get().len()..];
            if let Some(pointer) = self.envelope {
                content = event::follow(content, pointer)
                    .ok_or_else(|| invalid!("the document on line {} has no events at `{pointer}`", line(start)))?;
            }
            let items = match content.get().starts_with('[') {
                true => Either::Left(event::parts(content)),
                false => Either::Right(std::iter::once(content)),
            };
            for json in items {
                if events.len() == MAX_EVENTS {
                    return Err(Unreadable::TooMany);
                }
                if self.headers.is_some_and(|headers| events.len() * headers.len() > self.max_bytes) {
                    return Err(Unreadable::TooManyHeaders(self.max_bytes));
                }
                let place = |error: Invalid| {
                    error.within(format_args!("event {} on line {}", events.len() + 1, line(json.get())))
                };
                let event = self.event(json).map_err(place)?;
                events.push(event);
            }
        }
        Ok(events)
    }

    fn event(&self, json: &RawValue) -> Result<Event, Invalid> {
        let with_headers = self.headers.map(|headers| webhook::with_headers(json, headers)).transpose()?;
        self.pointers.event(with_headers.as_deref().unwrap_or(json), self.at, self.now)
    }
}

fn unpack(body: &[u8], limit: usize) -> Result<Cow<'_, [u8]>, Unreadable> {
    if !body.starts_with(&GZIP) {
        return Ok(body.into());
    }
    let mut unpacked = Vec::new();
    let read = MultiGzDecoder::new(body).take(limit as u64 + 1).read_to_end(&mut unpacked);
    read.map_err(|error| Unreadable::Malformed(format!("the gzip data is damaged: {error}")))?;
    if unpacked.len() > limit { Err(Unreadable::TooLong(limit)) } else { Ok(unpacked.into()) }
}

/// Decodes a body as UTF-8, or in the encoding that a byte-order mark names.
pub fn decode(body: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(body);
    if had_errors {
        let first_error = text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default();
        let line = line_at(&text, first_error);
        return Err(Unreadable::Malformed(format!("line {line} is not UTF-8: send UTF-8, plain or packed with gzip")));
    }
    Ok(text)
}

/// Describes a syntax error. The parser counts lines from the start of the document, which is on line `first`.
fn malformed(first: usize, error: &serde_json::Error) -> Unreadable {
    let message = error.to_string();
    let line = first + error.line().saturating_sub(1);
    let column = error.column();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    Unreadable::Malformed(format!(
        "the document from line {first} on is not JSON: {cause} at line {line} column {column}"
    ))
}

fn line_at(text: &str, offset: usize) -> usize {
    let before = &text[..offset];
    let line_feeds = before.matches('\n').count();
    let carriage_returns = before.matches('\r').count();
    1 + line_feeds.max(carriage_returns)
}

/// Converts TOML to JSON. TOML's own dates and times become the text that the API takes.
pub fn from_toml(value: toml::Value) -> serde_json::Value {
    match value {
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(from_toml).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(name, value)| (name, from_toml(value))).collect(),
        plain => serde_json::json!(plain),
    }
}
