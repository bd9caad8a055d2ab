//! The senders of webhooks whose signatures a queue can check, and how each writes its requests.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderMap;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::domain::{Invalid, invalid};

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Provider {
    /// Standard Webhooks, under its own header names or Svix's.
    #[default]
    Standard,
    GitHub,
    Stripe,
    Shopify,
    Slack,
}

/// What a request's headers say of its signature. Every provider signs with HMAC-SHA256.
#[derive(Default)]
pub struct Signature<'a> {
    /// What is signed before the body.
    pub prefix: String,
    /// When it was signed, in seconds since 1970.
    pub timestamp: Option<&'a str>,
    /// One for each secret that the sender has.
    pub tags: Vec<Vec<u8>>,
}

/// Where a request has the id that stays the same when it is sent again.
pub enum DeliveryId {
    Header(&'static str),
    /// The first of these members that the body has.
    Member(&'static [&'static str]),
}

/// The headers of a Standard Webhooks request.
pub struct HeaderNames {
    pub id: &'static str,
    pub timestamp: &'static str,
    pub signature: &'static str,
}

pub const STANDARD: HeaderNames =
    HeaderNames { id: "webhook-id", timestamp: "webhook-timestamp", signature: "webhook-signature" };
const SVIX: HeaderNames = HeaderNames { id: "svix-id", timestamp: "svix-timestamp", signature: "svix-signature" };

impl Provider {
    /// The provider whose signature a request has.
    pub fn of_request(headers: &HeaderMap) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|provider| provider.has_signed(headers))
    }

    pub fn has_signed(self, headers: &HeaderMap) -> bool {
        headers.contains_key(self.signature_header(headers))
    }

    pub fn signature(self, headers: &HeaderMap) -> Result<Signature<'_>, Invalid> {
        let header = |name| {
            let value = headers.get(name).and_then(|value| value.to_str().ok());
            value.ok_or_else(|| invalid!("a signed request needs the header `{name}`"))
        };
        let text = header(self.signature_header(headers))?;
        Ok(match self {
            Self::Standard => {
                let names = standard_names(headers);
                let timestamp = header(names.timestamp)?;
                let prefix = standard_prefix(header(names.id)?, timestamp);
                Signature { prefix, timestamp: Some(timestamp), tags: from_base64(marked(text, ' ', "v1,")) }
            }
            Self::GitHub => Signature { tags: from_hex(text.strip_prefix("sha256=")), ..Signature::default() },
            Self::Stripe => {
                let timestamp = marked(text, ',', "t=").next().unwrap_or_default();
                let tags = from_hex(marked(text, ',', "v1="));
                Signature { prefix: format!("{timestamp}."), timestamp: Some(timestamp), tags }
            }
            Self::Shopify => Signature { tags: from_base64([text]), ..Signature::default() },
            Self::Slack => {
                let timestamp = header("x-slack-request-timestamp")?;
                let tags = from_hex(text.strip_prefix("v0="));
                Signature { prefix: format!("v0:{timestamp}:"), timestamp: Some(timestamp), tags }
            }
        })
    }

    pub fn delivery_id(self, headers: &HeaderMap) -> DeliveryId {
        match self {
            Self::Standard => DeliveryId::Header(standard_names(headers).id),
            Self::GitHub => DeliveryId::Header("x-github-delivery"),
            Self::Stripe => DeliveryId::Member(&["id"]),
            // `x-shopify-event-id` is shared by all that one action of a merchant's sets off.
            Self::Shopify => DeliveryId::Header("x-shopify-webhook-id"),
            // An event has the first. A command or an interaction has the second.
            Self::Slack => DeliveryId::Member(&["event_id", "trigger_id"]),
        }
    }

    fn signature_header(self, headers: &HeaderMap) -> &'static str {
        match self {
            Self::Standard => standard_names(headers).signature,
            Self::GitHub => "x-hub-signature-256",
            Self::Stripe => "stripe-signature",
            Self::Shopify => "x-shopify-hmac-sha256",
            Self::Slack => "x-slack-signature",
        }
    }
}

/// What Standard Webhooks signs before the body.
pub fn standard_prefix(id: &str, timestamp: &str) -> String {
    format!("{id}.{timestamp}.")
}

/// All three headers come from one set, so that the id which counts is the one that is signed.
fn standard_names(headers: &HeaderMap) -> HeaderNames {
    if headers.contains_key(STANDARD.signature) { STANDARD } else { SVIX }
}

/// The items of a list that start with a mark, without it.
fn marked<'a>(list: &'a str, separator: char, mark: &'static str) -> impl Iterator<Item = &'a str> {
    list.split(separator).filter_map(move |item| item.strip_prefix(mark))
}

fn from_base64<'a>(tags: impl IntoIterator<Item = &'a str>) -> Vec<Vec<u8>> {
    tags.into_iter().filter_map(|tag| BASE64_STANDARD.decode(tag).ok()).collect()
}

fn from_hex<'a>(tags: impl IntoIterator<Item = &'a str>) -> Vec<Vec<u8>> {
    tags.into_iter().filter_map(|tag| hex::decode(tag).ok()).collect()
}
