//! Counts each request, and then its answer, against the memory that all requests share.

use axum::{
    body::{Body, HttpBody},
    extract::Request,
    middleware::Next,
    response::Response,
};
use bytes::Bytes;

use super::State;
use crate::{domain::task::BATCH_BYTES, service::intake::request_memory::RequestMemory};

/// The memory for a page of tasks or records: once as it is read, and once as it is written out.
pub const PAGE: usize = 2 * BATCH_BYTES;

pub async fn track(host: State, mut request: Request, next: Next) -> Response {
    let memory = RequestMemory::new(&host);
    request.extensions_mut().insert(memory.clone());
    let (head, body) = next.run(request).await.into_parts();
    if body.is_end_stream() {
        return Response::from_parts(head, body);
    }
    // Every answer is whole in memory by now, and stays there until its client has taken it.
    let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    memory.keep(bytes.len()).await;
    let answer = Answer { bytes, _memory: memory };
    Response::from_parts(head, Body::from(Bytes::from_owner(answer)))
}

/// The bytes of an answer, which hold the request's memory until they are dropped.
struct Answer {
    bytes: Bytes,
    _memory: RequestMemory,
}

impl AsRef<[u8]> for Answer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
