//! Extractors whose refusals are problem documents.

use axum::{
    body::Bytes,
    extract::{self, DefaultBodyLimit, FromRequest, FromRequestParts, Request},
    http::{StatusCode, request::Parts},
};
use serde::de::DeserializeOwned;

use super::{Problem, Result};
use crate::{domain::document, service};

pub struct Path<T>(pub T);
pub struct Query<T>(pub T);
/// A body of `MIB` mebibytes at the most.
pub struct Body<const MIB: usize>(pub Bytes);
/// A JSON body, whatever its `Content-Type`.
pub struct JsonBody<T>(pub T);
/// The same, for one that holds secrets. A refusal quotes none of it.
pub struct Hushed<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        if parts.uri.path().contains("%00") {
            return Err(Problem::new(StatusCode::BAD_REQUEST, "a path cannot contain NUL"));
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

impl<S: Send + Sync, const MIB: usize> FromRequest<S> for Body<MIB> {
    type Rejection = Problem;

    async fn from_request(mut request: Request, state: &S) -> Result<Self> {
        DefaultBodyLimit::max(MIB << 20).apply(&mut request);
        Bytes::from_request(request, state).await.map(Self).map_err(|rejection| match rejection.status() {
            status @ StatusCode::PAYLOAD_TOO_LARGE => {
                Problem::new(status, format!("this request's body may be {MIB} MiB at the most"))
            }
            status => Problem::new(status, rejection.body_text()),
        })
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let Body(bytes) = Body::<1>::from_request(request, state).await?;
        let json = document::decode(&bytes).map_err(service::Error::from)?;
        let parsed = axum::Json::from_bytes(json.as_bytes())
            .map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))?;
        Ok(Self(parsed.0))
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Hushed<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let JsonBody(json) = JsonBody::from_request(request, state).await?;
        let wrong_shape = |_| {
            Problem::new(
                StatusCode::UNPROCESSABLE_ENTITY,
                "the body is not the JSON object that /openapi.json describes",
            )
        };
        serde_json::from_value(json).map(Self).map_err(wrong_shape)
    }
}
