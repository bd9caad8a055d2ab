//! Extractors whose refusals are problem documents.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, Bytes, HttpBody},
    extract,
    extract::{FromRequest, FromRequestParts, Request},
    http::{StatusCode, request::Parts},
};
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Problem, Result};
use crate::{
    config::Size, domain::task::document, host::Host, service, service::intake::request_memory::RequestMemory,
};

const MIB: usize = 1 << 20;
/// JSON may take so many times as much memory once it is parsed.
const PARSED_JSON: usize = 16;
/// How long the rest of a refused body is read and thrown away.
const LINGER: Duration = Duration::from_secs(2);

pub struct Path<T>(pub T);
pub struct Query<T>(pub T);
/// A JSON body, whatever its `Content-Type`.
pub struct JsonBody<T>(pub T);
/// A JSON body that holds secrets. A refusal quotes none of it.
pub struct SecretBody<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        if parts.uri.path_and_query().is_some_and(|target| target.as_str().contains("%00")) {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "a URL cannot contain NUL"));
        }
        Ok(Self(extract::Path::from_request_parts(parts, state).await?.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Ok(Self(extract::Query::from_request_parts(parts, state).await?.0))
    }
}

/// [`super::memory::track`] has put the request's memory among its extensions.
impl<S: Sync> FromRequestParts<S> for RequestMemory {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(parts.extensions.get().cloned().expect("every route has the layer"))
    }
}

/// Reads a body, unless it is too long or comes too slowly.
pub async fn read(host: &Host, memory: &RequestMemory, mut body: Body, limit: Size) -> Result<Bytes> {
    let mut began = Instant::now();
    let time = host.config.limits.client_time;
    let mut bytes = Vec::new();
    let too_slow =
        |_| Problem::new(StatusCode::REQUEST_TIMEOUT, format!("each MiB of a body must arrive within {time}"));
    loop {
        if bytes.len() as u64 + body.size_hint().lower() > limit.0 as u64 {
            // Closing a socket that has unread data resets it, and the client would never see the answer.
            let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(timeout(LINGER, drain));
            let detail = format!("this request's body may be {limit} at the most");
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail));
        }
        let deadline = began + time.duration() * (1 + bytes.len() / MIB) as u32;
        let frame = timeout_at(deadline, body.frame()).await.map_err(too_slow)?;
        let Some(frame) = frame else { return Ok(bytes.into()) };
        let frame =
            frame.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, format!("the body broke off: {error}")))?;
        let data = frame.into_data().unwrap_or_default();
        // Memory is taken only as the body arrives, so that a client cannot hold any by merely announcing it.
        if bytes.len() + data.len() > bytes.capacity() {
            let capacity = (bytes.capacity() * 2).min(limit.0).max(bytes.len() + data.len());
            let waiting = Instant::now();
            memory.take(capacity - bytes.capacity()).await?;
            // The wait for memory does not count against the client's time.
            began += waiting.elapsed();
            bytes.reserve_exact(capacity - bytes.len());
        }
        bytes.extend_from_slice(&data);
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<Host>> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, host: &Arc<Host>) -> Result<Self> {
        let (mut head, body) = request.into_parts();
        let memory = RequestMemory::from_request_parts(&mut head, host).await?;
        let bytes = read(host, &memory, body, Size(MIB)).await?;
        memory.take(bytes.len() * PARSED_JSON).await?;
        let json = document::decode(&bytes).map_err(service::Error::from)?;
        let parsed = axum::Json::from_bytes(json.as_bytes())?;
        Ok(Self(parsed.0))
    }
}

impl<T: DeserializeOwned> FromRequest<Arc<Host>> for SecretBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, host: &Arc<Host>) -> Result<Self> {
        let JsonBody(json) = JsonBody::from_request(request, host).await?;
        let detail = "the body is not the JSON object that /openapi.json describes";
        serde_json::from_value(json).map(Self).map_err(|_| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail))
    }
}
