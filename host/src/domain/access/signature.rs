//! Signing secrets, which check the requests that come in and sign the messages that go out.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderValue};
use itertools::Itertools;
use ring::hmac;

use super::provider::{Provider, STANDARD, Signature, standard_prefix};
use crate::domain::{Invalid, invalid, require, time::Timestamp};

const TOLERANCE_SECONDS: u64 = 300;
const MAX_KEYS: usize = 3;
const MIN_STANDARD_BYTES: usize = 16;
/// A provider's secret may be a text that a person has chosen.
const MIN_TEXT_BYTES: usize = 8;

/// A signing secret, or several while one replaces another.
pub struct SigningKeys {
    provider: Provider,
    keys: Vec<hmac::Key>,
}

impl SigningKeys {
    pub fn parse(provider: Provider, text: &str) -> Result<Self, Invalid> {
        // A file from some editors starts with a byte-order mark.
        let text = text.trim_start_matches('\u{feff}');
        let secrets: Vec<_> = match provider {
            Provider::Standard => text.split_whitespace().map(standard_secret).try_collect()?,
            _ => text.lines().map(str::trim).filter(|line| !line.is_empty()).map(text_secret).try_collect()?,
        };
        require!((1..=MAX_KEYS).contains(&secrets.len()), "give 1 to {MAX_KEYS} signing secrets, each on its own line");
        require!(
            provider != Provider::Stripe || secrets.iter().all(|secret| secret.starts_with(b"whsec_")),
            "the signing secret of a Stripe endpoint starts with `whsec_`"
        );
        let keys = secrets.iter().map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret)).collect();
        Ok(Self { provider, keys })
    }

    /// Signs a message by Standard Webhooks.
    pub fn sign(&self, headers: &mut HeaderMap, id: &str, now: Timestamp, body: &[u8]) {
        let timestamp = now.timestamp().to_string();
        let content = [standard_prefix(id, &timestamp).as_bytes(), body].concat();
        let tags = self.keys.iter().map(|key| hmac::sign(key, &content));
        let signature = tags.map(|tag| format!("v1,{}", BASE64_STANDARD.encode(tag))).join(" ");
        for (name, value) in [(STANDARD.id, id), (STANDARD.timestamp, &timestamp), (STANDARD.signature, &signature)] {
            headers.insert(name, HeaderValue::from_str(value).expect("each is plain ASCII"));
        }
    }

    /// Checks a request, and returns the provider that has signed it.
    pub fn verify(&self, headers: &HeaderMap, now: Timestamp, body: &[u8]) -> Result<Provider, Invalid> {
        if let Some(other) = Provider::of_request(headers).filter(|_| !self.provider.has_signed(headers)) {
            return Err(invalid!("the signature is `{other}`, but the queue's `provider` is `{}`", self.provider));
        }
        let Signature { prefix, timestamp, tags } = self.provider.signature(headers)?;
        let is_recent = |text: &str| text.parse().is_ok_and(|sent| now.timestamp().abs_diff(sent) <= TOLERANCE_SECONDS);
        require!(
            timestamp.is_none_or(is_recent),
            "the signature's timestamp must be seconds since 1970, within {TOLERANCE_SECONDS} of now"
        );
        let content = [prefix.as_bytes(), body].concat();
        // Each try reads the whole body, so a stranger gets only a few.
        let mut tries = tags.iter().take(MAX_KEYS).cartesian_product(&self.keys);
        require!(tries.any(|(tag, key)| hmac::verify(key, &content, tag).is_ok()), "the signature does not match");
        Ok(self.provider)
    }
}

fn standard_secret(text: &str) -> Result<Vec<u8>, Invalid> {
    let bytes = text.strip_prefix("whsec_").and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    bytes.filter(|bytes| bytes.len() >= MIN_STANDARD_BYTES).ok_or_else(|| {
        invalid!(
            "a Standard Webhooks secret is `whsec_` and {MIN_STANDARD_BYTES} or more bytes in Base64; \
             for another kind, first set the queue's `provider`"
        )
    })
}

fn text_secret(text: &str) -> Result<Vec<u8>, Invalid> {
    require!(text.len() >= MIN_TEXT_BYTES, "a signing secret must be {MIN_TEXT_BYTES} or more bytes long");
    Ok(text.into())
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;

    /// The example that the Standard Webhooks libraries share.
    #[test]
    fn signs_as_the_reference_libraries_do() {
        let keys = SigningKeys::parse(Provider::Standard, "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let now = Timestamp::from_timestamp(1_614_265_330, 0).unwrap();
        let body = br#"{"test": 2432232314}"#;
        let mut headers = HeaderMap::new();
        keys.sign(&mut headers, "msg_p5jXN8AQM9LWM0D4loKWxJek", now, body);
        assert_eq!(headers[STANDARD.signature], "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        assert_eq!(keys.verify(&headers, now, body), Ok(Provider::Standard));
        assert!(keys.verify(&headers, now, b"{}").is_err());
        assert!(keys.verify(&headers, now + TimeDelta::seconds(301), body).is_err());
    }

    /// Each signature was made or accepted by the provider's own library.
    #[test]
    fn verifies_what_each_provider_signs() {
        let now = Timestamp::from_timestamp(1_800_000_000, 0).unwrap();
        let body = r#"{"id":"é"}"#.as_bytes();
        let cases: [(_, &[_]); 5] = [
            (
                Provider::Standard,
                &[
                    ("svix-id", "msg_1"),
                    ("svix-timestamp", "1800000000"),
                    ("svix-signature", "v1,Vcnx57Fsd2QBuVP4eUSSJkRN7uthV8II/V0f9zNxHkU="),
                ],
            ),
            (
                Provider::GitHub,
                &[("x-hub-signature-256", "sha256=e9b5916062251dab3b70f106423da58bdaaec187523cb41c714a4c2e7e1c07fc")],
            ),
            (
                Provider::Stripe,
                &[(
                    "stripe-signature",
                    "t=1800000000,v1=00,v1=b76aa85e4185edb45758af82f6674015a6864f793457e361ff7721e596a69d7a,v0=00",
                )],
            ),
            (Provider::Shopify, &[("x-shopify-hmac-sha256", "6bWRYGIlHas7cPEGQj2li9quwYdSPLQccUpMLn4cB/w=")]),
            (
                Provider::Slack,
                &[
                    ("x-slack-request-timestamp", "1800000000"),
                    ("x-slack-signature", "v0=e109b12ea77cfac7dd2ea9826544792b100ea2cabade95ecc33c737e79580294"),
                ],
            ),
        ];
        for (provider, pairs) in cases {
            let keys = SigningKeys::parse(provider, "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw\r\n").unwrap();
            let headers = pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            assert_eq!(keys.verify(&headers, now, body), Ok(provider));
            assert!(keys.verify(&headers, now, b"{}").is_err(), "{provider}");
            let has_timestamp = !matches!(provider, Provider::GitHub | Provider::Shopify);
            assert_eq!(keys.verify(&headers, now + TimeDelta::seconds(301), body).is_err(), has_timestamp);
        }
    }
}
