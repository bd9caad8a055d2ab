//! Calls HTTP from a handler, and waits for the answer.
//!
//! The trigger must declare [`calls_http`](crate::Trigger::calls_http), and the run must not have
//! written anything since its last checkpoint. A request may be repeated, so one that changes
//! something needs [`Task::idempotency_key`](crate::Task::idempotency_key), or an [`Outbox`](crate::Outbox).
//!
//! ```no_run
//! # use tickhost_sdk::prelude::*;
//! fn charge(invoice: Task<i64>) -> Result<()> {
//!     let request = http::Request::post("https://pay.example.com/charges").json(&invoice.data)?;
//!     let receipt: String = request.header("idempotency-key", invoice.idempotency_key()?).send()?.json()?;
//!     report::info(receipt);
//!     Ok(())
//! }
//! ```

use std::{
    fmt::Debug,
    io::{Read, Write},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use wasip2::http::{
    outgoing_handler,
    types::{ErrorCode, Fields, IncomingResponse, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme},
};

use crate::{Error, Result};

const LONGEST_RETRY_AFTER: u64 = 86_400;

/// A request that has not been sent.
#[derive(Debug, Clone)]
#[must_use]
pub struct Request {
    method: String,
    url: String,
    headers: Vec<(String, Vec<u8>)>,
    content_type: Option<String>,
    body: Vec<u8>,
    timeout: Option<Duration>,
}

/// An answer, whatever its status.
#[derive(Debug, Clone)]
pub struct Response {
    /// The status code, such as 200.
    pub status: u16,
    /// The body, of up to 8 MiB.
    pub body: Vec<u8>,
    headers: Vec<(String, Vec<u8>)>,
}

impl Request {
    /// A request with any method.
    pub fn new(method: &str, url: &str) -> Self {
        let url = url.trim().split('#').next().unwrap_or_default().to_owned();
        Self {
            method: method.to_owned(),
            url,
            headers: Vec::new(),
            content_type: None,
            body: Vec::new(),
            timeout: None,
        }
    }

    /// A `GET`.
    pub fn get(url: &str) -> Self {
        Self::new("GET", url)
    }

    /// A `POST`.
    pub fn post(url: &str) -> Self {
        Self::new("POST", url)
    }

    /// Adds a parameter to the URL, with whatever escapes it needs.
    pub fn query(mut self, name: &str, value: impl ToString) -> Self {
        self.url.push(if self.url.contains('?') { '&' } else { '?' });
        self.url += &form_urlencoded::Serializer::new(String::new()).append_pair(name, &value.to_string()).finish();
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Adds `Authorization: Bearer`.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}"))
    }

    /// Sets the body, which may be 8 MiB long. A `content-type` [`header`](Self::header) overrides its type.
    pub fn body(self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self { content_type: Some(content_type.to_owned()), body: body.into(), ..self }
    }

    /// Sets the body to JSON.
    pub fn json(self, body: &impl Serialize) -> Result<Self> {
        Ok(self.body("application/json", serde_json::to_vec(body)?))
    }

    /// Gives up sooner than the host would, which is after a minute or at the run's own limit.
    pub fn timeout(self, limit: Duration) -> Self {
        Self { timeout: Some(limit), ..self }
    }

    /// Sends the request. A request that is refused or gets no answer is an error that is retried.
    pub fn send(self) -> Result<Response> {
        let request = self.head()?;
        let options = RequestOptions::new();
        let nanos = self.timeout.map(|limit| limit.as_nanos().try_into().unwrap_or(u64::MAX));
        options.set_first_byte_timeout(nanos).map_err(malformed("time limit"))?;
        let body = request.body().map_err(malformed("body"))?;
        let answer = outgoing_handler::handle(request, Some(options)).map_err(failed)?;
        // Writing fails only if the request has, and then the answer says why.
        let is_written = body.write().is_ok_and(|mut stream| {
            let written = stream.write_all(&self.body);
            written.is_ok() && Write::flush(&mut stream).is_ok()
        });
        if is_written {
            let _ = OutgoingBody::finish(body, None);
        }
        answer.subscribe().block();
        let outcome = answer.get().and_then(std::result::Result::ok).expect("it is ready, and is taken once");
        let incoming = outcome.map_err(failed)?;
        Response::read(&incoming)
    }

    /// The author's headers, and the body's type unless they give one.
    fn all_headers(&self) -> Vec<(String, Vec<u8>)> {
        let mut headers = self.headers.clone();
        let has_type = headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        if !has_type && let Some(content_type) = &self.content_type {
            headers.push(("content-type".to_owned(), content_type.as_bytes().to_vec()));
        }
        headers
    }

    fn head(&self) -> Result<OutgoingRequest> {
        let uri: ::http::Uri = self.url.parse().map_err(malformed("URL"))?;
        let scheme = match uri.scheme_str() {
            Some("https") => Scheme::Https,
            Some("http") => Scheme::Http,
            _ => return Err(Error::retry("a request's URL must start with https:// or http://")),
        };
        let path = match uri.query() {
            Some(query) => format!("{}?{query}", uri.path()),
            None => uri.path().to_owned(),
        };
        let headers = Fields::from_list(&self.all_headers()).map_err(malformed("headers"))?;
        let request = OutgoingRequest::new(headers);
        request.set_method(&Method::Other(self.method.clone())).map_err(malformed("method"))?;
        let authority = uri.authority().map(|authority| authority.as_str());
        request.set_scheme(Some(&scheme)).map_err(malformed("URL"))?;
        request.set_authority(authority).map_err(malformed("URL"))?;
        request.set_path_with_query(Some(&path)).map_err(malformed("URL"))?;
        Ok(request)
    }
}

impl Response {
    fn read(incoming: &IncomingResponse) -> Result<Self> {
        let mut response = Self { status: incoming.status(), headers: incoming.headers().entries(), body: Vec::new() };
        let body = incoming.consume().expect("it is taken once");
        body.stream().expect("it is taken once").read_to_end(&mut response.body)?;
        Ok(response)
    }

    /// The first header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        str::from_utf8(value).ok()
    }

    /// Makes any status but 2xx an error that is retried, after the seconds of `Retry-After` if there are any.
    pub fn success(self) -> Result<Self> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let message = format!("the server answered {} {}", self.status, String::from_utf8_lossy(&self.body));
        let retry_after = self.header("retry-after").and_then(|seconds| seconds.parse::<u64>().ok());
        Err(match retry_after {
            Some(seconds) => Error::retry_after(Duration::from_secs(seconds.clamp(1, LONGEST_RETRY_AFTER)), message),
            None => Error::retry(message),
        })
    }

    /// The JSON of an answer that is a [`success`](Self::success).
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let body = self.success()?.body;
        let without_bom = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        serde_json::from_slice(without_bom)
            .map_err(|error| Error::retry(format_args!("the answer is not the expected JSON: {error}")))
    }
}

fn malformed<E: Debug>(part: &str) -> impl Fn(E) -> Error {
    move |error| Error::retry(format_args!("a request cannot have this {part}: {error:?}"))
}

fn failed(code: ErrorCode) -> Error {
    match code {
        ErrorCode::InternalError(Some(reason)) => Error::retry(reason),
        other => Error::retry(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn post() -> Request {
        Request::post("https://peer.example")
    }

    fn header_values(request: &Request) -> Vec<String> {
        request.all_headers().into_iter().map(|(_, value)| String::from_utf8(value).unwrap()).collect()
    }

    #[test]
    fn the_authors_content_type_is_the_only_one() {
        let set_before = post().header("Content-Type", "text/x-own").json(&1).unwrap();
        assert_eq!(header_values(&set_before), ["text/x-own"]);
        let set_after = post().json(&1).unwrap().header("content-type", "text/x-own");
        assert_eq!(header_values(&set_after), ["text/x-own"]);
    }

    #[test]
    fn the_last_body_gives_the_content_type() {
        assert!(header_values(&post()).is_empty());
        let replaced = post().body("text/plain", "a").json(&1).unwrap();
        assert_eq!(header_values(&replaced), ["application/json"]);
    }
}
