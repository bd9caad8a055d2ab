//! Outbox messages: HTTP requests that are stored as tasks.

use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, TimeDelta};
use serde::{Deserialize, Serialize};

use super::event::{Event, check_key};
use crate::domain::{
    Invalid,
    access::{origin, origin::Origin},
    invalid,
    plugin::settings::Values,
    require,
    time::Timestamp,
};

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_HEAD_BYTES: usize = 32 * 1024;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(86_400);

#[derive(Debug, Serialize, Deserialize)]
pub struct Message {
    pub method: String,
    pub url: Vec<Piece>,
    pub headers: Vec<(String, Vec<Piece>)>,
    pub body: String,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Piece {
    Text(String),
    /// A setting's name. Its value is filled in at each attempt, so no secret is stored and a URL can be corrected.
    Setting(String),
}

impl std::fmt::Display for Piece {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Setting(name) => write!(f, "{{{name}}}"),
        }
    }
}

impl Message {
    /// Checks the message and makes an outbox's event of it. Also returns the origin that it would go to at present.
    pub fn into_event(
        self,
        order_key: Option<String>,
        values: &Values,
        now: Timestamp,
    ) -> Result<(Event, Origin), Invalid> {
        require!(
            self.body.len() <= MAX_BODY_BYTES,
            "a message's body may be {MAX_BODY_BYTES} bytes long, not {}",
            self.body.len()
        );
        order_key.as_deref().map(check_key).transpose()?;
        let payload = serde_json::to_string(&self).expect("it is plain data");
        let secret = [&payload, &self.body].into_iter().chain(&order_key).find_map(|text| values.secret_in(text));
        if let Some(name) = secret {
            return Err(invalid!(
                "a message is stored in the clear, so it cannot contain the secret `{name}`: \
                 refer to the setting in its URL or a header"
            ));
        }
        let request = self.into_request(values)?;
        let url = origin::parse_url(&request.uri().to_string())?;
        let event = Event::new(order_key, None, payload, now, now);
        Ok((event, Origin::of(&url)))
    }

    pub fn into_request(self, values: &Values) -> Result<http::Request<Bytes>, Invalid> {
        let mut room = MAX_HEAD_BYTES;
        let mut fill = |name: &str, pieces: &[Piece]| {
            let mut text = String::new();
            for piece in pieces {
                text += match piece {
                    Piece::Text(text) => text,
                    Piece::Setting(name) => {
                        values.get(name)?.ok_or_else(|| invalid!("setting `{name}` has no value"))?
                    }
                };
                require!(
                    name.len() + text.len() <= room,
                    "a message's URL and headers may be {MAX_HEAD_BYTES} bytes long"
                );
            }
            room = room.saturating_sub(name.len() + text.len());
            Ok::<_, Invalid>(text)
        };
        let url = fill("", &self.url)?;
        let url = origin::parse_url(&url).map_err(|error| error.within("the message's URL"))?;
        let mut request = http::Request::builder().method(self.method.as_str()).uri(url.as_str());
        for (name, value) in &self.headers {
            request = request.header(name, fill(name, value)?);
        }
        request.body(self.body.into()).map_err(|error| invalid!("the message is no HTTP request: {error}"))
    }
}

/// Reads the header `Retry-After`, which is seconds or a date.
pub fn retry_after(header: &str, now: Timestamp) -> Option<TimeDelta> {
    let wait = match header.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = DateTime::parse_from_rfc2822(header).ok()?.to_utc();
            (date - now).to_std().ok()?
        }
    };
    TimeDelta::from_std(wait.min(LONGEST_RETRY_AFTER)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_both_forms_of_retry_after() {
        let seconds = |header| retry_after(header, Timestamp::UNIX_EPOCH).map(|wait| wait.num_seconds());
        let headers = ["120", "Thu, 01 Jan 1970 00:03:00 GMT", "99999999999999", "soon"];
        assert_eq!(headers.map(seconds), [Some(120), Some(180), Some(86_400), None]);
    }
}
