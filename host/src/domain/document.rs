//! Reads the events in a request's body, as partners and their tools write them.

use std::{borrow::Cow, io::Read};

use flate2::read::MultiGzDecoder;
use serde_json::value::RawValue;

use super::{
    Invalid,
    event::{self, Event, Pointers},
    invalid,
    time::Timestamp,
};

/// As sent, and again once unpacked.
pub const MAX_MIB: usize = 16;
const MAX_EVENTS: usize = 100_000;
/// No JSON text starts like this.
const GZIP: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Malformed(String),
    #[error("a request may have {MAX_EVENTS} events and {MAX_MIB} MiB of JSON: send them in several")]
    TooLarge,
    #[error(transparent)]
    Invalid(#[from] Invalid),
}

pub struct Reader<'a> {
    pub pointers: &'a Pointers,
    /// A JSON pointer to the events inside each document.
    pub envelope: Option<&'a str>,
    pub at: Option<Timestamp>,
    pub now: Timestamp,
}

impl Reader<'_> {
    /// Reads one JSON value, an array of them, or JSON Lines. Each event's text is kept as it is.
    pub fn read(&self, body: &[u8]) -> Result<Vec<Event>, Unreadable> {
        let body = unpack(body)?;
        let text = decode(&body)?;
        if text.trim().is_empty() {
            return Err(Unreadable::Malformed("the body is empty: send a JSON object, an array or JSON Lines".into()));
        }
        let malformed = |error| Unreadable::Malformed(format!("the body is not JSON or JSON Lines: {error}"));
        let line = |part: &RawValue| line_at(&text, part.get().as_ptr().addr() - text.as_ptr().addr());
        let mut events = Vec::new();
        for document in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>() {
            let mut content = document.map_err(malformed)?;
            if let Some(pointer) = self.envelope {
                content = event::follow(content, pointer)
                    .ok_or_else(|| invalid!("the document on line {} has no events at `{pointer}`", line(content)))?;
            }
            let is_array = content.get().starts_with('[');
            let items = if is_array { serde_json::from_str(content.get()).map_err(malformed)? } else { vec![content] };
            if events.len() + items.len() > MAX_EVENTS {
                return Err(Unreadable::TooLarge);
            }
            for json in items {
                let place =
                    |error: Invalid| error.within(format_args!("event {} on line {}", events.len() + 1, line(json)));
                events.push(self.pointers.event(json, self.at, self.now).map_err(place)?);
            }
        }
        Ok(events)
    }
}

fn unpack(body: &[u8]) -> Result<Cow<'_, [u8]>, Unreadable> {
    if !body.starts_with(&GZIP) {
        return Ok(body.into());
    }
    let (mut unpacked, limit) = (Vec::new(), MAX_MIB << 20);
    let read = MultiGzDecoder::new(body).take(limit as u64 + 1).read_to_end(&mut unpacked);
    read.map_err(|error| Unreadable::Malformed(format!("the gzip data is damaged: {error}")))?;
    if unpacked.len() > limit { Err(Unreadable::TooLarge) } else { Ok(unpacked.into()) }
}

/// UTF-8, or the encoding that a byte-order mark names.
pub fn decode(body: &[u8]) -> Result<Cow<'_, str>, Unreadable> {
    let (text, _, had_errors) = encoding_rs::UTF_8.decode(body);
    if had_errors {
        let line = line_at(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default());
        return Err(Unreadable::Malformed(format!("line {line} is not UTF-8: send UTF-8, plain or packed with gzip")));
    }
    Ok(text)
}

fn line_at(text: &str, offset: usize) -> usize {
    text[..offset].matches('\n').count() + 1
}
