//! Signatures of the Standard Webhooks specification, on requests that come in and messages that go out.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderValue};
use itertools::Itertools;
use ring::hmac;

use crate::domain::{Invalid, invalid, require, time::Timestamp};

pub const ID: &str = "webhook-id";
pub const TIMESTAMP: &str = "webhook-timestamp";
pub const SIGNATURE: &str = "webhook-signature";

const TOLERANCE_SECONDS: u64 = 300;
const MAX_KEYS: usize = 3;

/// A signing secret, or several with spaces between them while one replaces another.
pub struct SigningKeys(Vec<hmac::Key>);

impl FromStr for SigningKeys {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let key = |secret: &str| {
            let encoded = secret.strip_prefix("whsec_")?;
            let bytes = BASE64_STANDARD.decode(encoded).ok().filter(|bytes| bytes.len() >= 16)?;
            Some(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        };
        let keys: Option<Vec<_>> = text.split_whitespace().map(key).collect();
        keys.filter(|keys| (1..=MAX_KEYS).contains(&keys.len())).map(Self).ok_or_else(|| {
            invalid!(
                "a signing secret is `whsec_` and 16 or more bytes in Base64; \
                 give up to {MAX_KEYS} with spaces between them"
            )
        })
    }
}

fn signed_content(id: &str, timestamp: &str, body: &[u8]) -> Vec<u8> {
    [id.as_bytes(), b".", timestamp.as_bytes(), b".", body].concat()
}

impl SigningKeys {
    pub fn sign(&self, headers: &mut HeaderMap, id: &str, now: Timestamp, body: &[u8]) {
        let timestamp = now.timestamp().to_string();
        let content = signed_content(id, &timestamp, body);
        let tags = self.0.iter().map(|key| hmac::sign(key, &content));
        let signature = tags.map(|tag| format!("v1,{}", BASE64_STANDARD.encode(tag))).join(" ");
        for (name, value) in [(ID, id), (TIMESTAMP, &timestamp), (SIGNATURE, &signature)] {
            headers.insert(name, HeaderValue::from_str(value).expect("each is plain ASCII"));
        }
    }

    pub fn verify(&self, headers: &HeaderMap, now: Timestamp, body: &[u8]) -> Result<(), Invalid> {
        let header = |name| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .ok_or_else(|| invalid!("a signed request needs the header `{name}`"))
        };
        let timestamp = header(TIMESTAMP)?;
        let signatures = header(SIGNATURE)?;
        let is_recent = timestamp.parse::<i64>().is_ok_and(|sent| sent.abs_diff(now.timestamp()) <= TOLERANCE_SECONDS);
        require!(is_recent, "`{TIMESTAMP}` must be seconds since 1970, within {TOLERANCE_SECONDS} of now");
        let content = signed_content(header(ID)?, timestamp, body);
        let encoded_tags = signatures.split(' ').filter_map(|signature| signature.strip_prefix("v1,"));
        let tags = encoded_tags.filter_map(|encoded| BASE64_STANDARD.decode(encoded).ok());
        // Each try reads the whole body, so a stranger gets only a few.
        let mut tries = tags.take(MAX_KEYS).cartesian_product(&self.0);
        require!(tries.any(|(tag, key)| hmac::verify(key, &content, &tag).is_ok()), "the signature does not match");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example that the Standard Webhooks libraries share.
    #[test]
    fn agrees_with_the_reference_libraries() {
        let keys: SigningKeys = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw".parse().unwrap();
        let now = Timestamp::from_timestamp(1_614_265_330, 0).unwrap();
        let body = br#"{"test": 2432232314}"#;
        let mut headers = HeaderMap::new();
        keys.sign(&mut headers, "msg_p5jXN8AQM9LWM0D4loKWxJek", now, body);
        assert_eq!(headers[SIGNATURE], "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        assert_eq!(keys.verify(&headers, now, body), Ok(()));
        assert!(keys.verify(&headers, now, b"{}").is_err());
        assert!(keys.verify(&headers, now + chrono::TimeDelta::seconds(301), body).is_err());
    }
}
