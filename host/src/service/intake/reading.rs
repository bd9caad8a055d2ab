//! Turns a request into its events, and into the identity by which a repeat of it is known.

use bytes::Bytes;
use http::HeaderMap;
use sha2::{Digest, Sha256};

use crate::{
    domain::{
        access::provider::{Provider, STANDARD},
        task::{
            document::Reader,
            event,
            event::{Event, Pointers},
            webhook,
        },
        time::Timestamp,
        trigger::settings::Settings,
    },
    service::Result,
};

/// The digest of a request whose id alone tells that it is a repeat.
const ANY_BODY: &str = "any";

/// A request with events, as it has come.
#[derive(Default)]
pub struct Submission {
    pub body: Bytes,
    pub headers: HeaderMap,
    /// The provider whose signature has been checked, if the request has no token.
    pub signer: Option<Provider>,
    /// When the events are to be delivered, if not now.
    pub at: Option<Timestamp>,
}

pub enum Content {
    /// With the request's key, if it has one, and the digest that a repeat must have.
    Events(Vec<Event>, Option<(String, String)>),
    /// A provider is trying the URL, and wants this text back.
    Challenge(String),
}

/// How a queue reads its requests.
pub struct Queue {
    pub pointers: Pointers,
    pub settings: Settings,
    pub max_bytes: usize,
}

impl Queue {
    /// The most memory that reading a request takes.
    pub fn memory_for(&self, submission: &Submission) -> Result<usize> {
        let headers = self.passed_headers(submission)?;
        Ok(Reader::memory_for(&submission.body, headers.as_deref(), self.max_bytes))
    }

    pub fn read(&self, mut submission: Submission, now: Timestamp) -> Result<Content> {
        if webhook::is_form(&submission.headers, &submission.body) {
            submission.body = webhook::form_to_json(&submission.body)?.into();
        }
        if let Some(challenge) = submission.signer.and_then(|signer| webhook::challenge(signer, &submission.body)) {
            return Ok(Content::Challenge(challenge));
        }
        let key = key(&submission);
        key.as_deref().map(event::check_key).transpose()?;

        let headers = self.passed_headers(&submission)?;
        let reader = Reader {
            pointers: &self.pointers,
            envelope: self.settings.envelope.as_deref(),
            headers: headers.as_deref(),
            max_bytes: self.max_bytes,
            at: submission.at,
            now,
        };
        let events = reader.read(&submission.body)?;
        let identity = key.map(|key| match submission.signer {
            None | Some(Provider::Standard) => (key, digest(&events, headers.as_deref())),
            // A provider's repeat may differ, as Stripe's does in `pending_webhooks`.
            Some(_) => (key, ANY_BODY.into()),
        });
        Ok(Content::Events(events, identity))
    }

    fn passed_headers(&self, submission: &Submission) -> Result<Option<String>> {
        let names = self.settings.headers.as_deref().filter(|names| !names.is_empty());
        Ok(names.map(|names| webhook::headers_to_json(&submission.headers, names)).transpose()?)
    }
}

/// A signed request has only its provider's id, so that a header which is added to it cannot make it new.
fn key(Submission { body, headers, signer, .. }: &Submission) -> Option<String> {
    match signer {
        Some(provider) => webhook::delivery_id(*provider, headers, body),
        None => [STANDARD.id, "idempotency-key"].into_iter().find_map(|name| webhook::header_as_key(headers, name)),
    }
}

/// The digest is of the events and not of the body, because gzip packs the same text differently each second.
/// It leaves out the headers at each event's end, which a repeat may have changed.
fn digest(events: &[Event], headers: Option<&str>) -> String {
    let left_out = headers.map_or(0, |json| json.len() + "}".len());
    let payloads = events.iter().flat_map(|event| &event.task.payload);
    let sent = payloads.map(|payload| &payload[..payload.len() - left_out]);
    hex::encode(sent.fold(Sha256::new(), Sha256::chain_update).finalize())
}
