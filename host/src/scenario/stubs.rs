//! Answers a scenario's HTTP requests, and records them.

use http::{HeaderMap, Method};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::Url;

use super::{file, file::Stub};
use crate::{
    domain::{Invalid, invalid},
    egress::StandIn,
};

#[derive(Default)]
pub struct Stubs {
    /// The stubs so far. The last one that fits a request answers it.
    pub stubs: Mutex<Vec<Stub>>,
    pub requests: Mutex<Vec<Value>>,
    /// Why a request got no answer, which fails the step.
    pub unanswered: Mutex<Option<Invalid>>,
}

impl StandIn for Stubs {
    fn answer(
        &self,
        method: &Method,
        url: &Url,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<http::Response<String>, Invalid> {
        let headers: Value =
            headers.iter().map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes()))).collect();
        let request = json!({
            "method": method.as_str(),
            "url": url.as_str(),
            "headers": headers,
            "body": String::from_utf8_lossy(body),
        });
        self.requests.lock().push(request);

        let stubs = self.stubs.lock();
        let stub = stubs
            .iter()
            .rfind(|stub| url.as_str().starts_with(&stub.url))
            .ok_or_else(|| invalid!("no stub answers {method} {url}"));
        let response = stub.and_then(build_response);
        response.inspect_err(|error| *self.unanswered.lock() = Some(error.clone()))
    }
}

fn build_response(stub: &Stub) -> Result<http::Response<String>, Invalid> {
    let mut builder = http::Response::builder().status(stub.status.unwrap_or(200));
    for (name, value) in &stub.headers {
        builder = builder.header(name, value);
    }
    let body = stub.body.as_ref().map(file::text).unwrap_or_default();
    builder.body(body).map_err(|error| invalid!("the stub for {}: {error}", stub.url))
}
