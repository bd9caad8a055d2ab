//! Outgoing HTTP, for guests and for the outbox. A request's origin is checked, and then each address
//! that its name stands for, before any connection is made, and again at each redirect.

use std::{
    error::Error,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Method, StatusCode, header};
use reqwest::{Client, Response, dns};
use url::Url;

use crate::domain::{
    Invalid,
    access::{
        origin,
        origin::{Destinations, Network, Origin},
        provider::STANDARD,
    },
    invalid, require,
};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
/// The headers that frame a request. Only the HTTP client may write them.
const FRAMING: [HeaderName; 6] =
    [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION, header::UPGRADE, header::TE];
/// The headers that follow a redirect to another origin. Any other header may be a credential.
const PORTABLE: [&str; 6] =
    ["accept", "content-type", "idempotency-key", STANDARD.id, STANDARD.timestamp, STANDARD.signature];

/// The host's connections. Clones share them.
#[derive(Clone)]
pub struct Egress {
    clients: Arc<[OnceLock<Result<Client, Invalid>>; 2]>,
    stand_in: Option<Arc<dyn StandIn>>,
}

/// Answers in place of the network.
pub trait StandIn: Send + Sync {
    fn answer(
        &self,
        method: &Method,
        url: &Url,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<http::Response<String>, Invalid>;
}

/// Sends one plugin's requests, and only to the destinations that it has been granted.
#[derive(Clone)]
pub struct Outlet {
    egress: Egress,
    destinations: Arc<Destinations>,
}

/// Chooses the cryptography for TLS. The database's TLS uses ring too, and a second provider would double the C code.
#[allow(deprecated)]
pub fn use_ring() {
    // Installing fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Egress {
    pub fn new(stand_in: Option<Arc<dyn StandIn>>) -> Self {
        use_ring();
        Self { clients: Arc::default(), stand_in }
    }

    pub fn outlet(&self, destinations: Destinations) -> Outlet {
        Outlet { egress: self.clone(), destinations: Arc::new(destinations) }
    }

    /// The HTTP client for a network. Each network has its own, so that no connection to a private address is
    /// reused without the grant. No client uses a proxy, which would resolve names unchecked.
    fn client(&self, network: Network) -> Result<&Client, Invalid> {
        let build = || {
            let client = Client::builder()
                .user_agent(concat!("tickhost/", env!("CARGO_PKG_VERSION")))
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .dns_resolver(Resolver(network))
                .connect_timeout(CONNECT_LIMIT);
            client.build().map_err(|error| invalid!("cannot make an HTTP client: {}", root_cause(&error)))
        };
        let client = self.clients[network as usize].get_or_init(build);
        client.as_ref().map_err(Clone::clone)
    }
}

impl Outlet {
    /// Sends a request, and returns once the answer's headers have come. An error names the origin, and no
    /// more of the URL.
    pub async fn send(&self, request: http::Request<Bytes>) -> Result<Response, Invalid> {
        let (http::request::Parts { method, uri, mut headers, .. }, body) = request.into_parts();
        require!(method != Method::CONNECT, "a plugin cannot open a tunnel");
        let mut url = origin::parse_url(&uri.to_string())?;
        for name in &FRAMING {
            headers.remove(name);
        }
        if let Some(stand_in) = &self.egress.stand_in {
            self.destinations.check(&url)?;
            return stand_in.answer(&method, &url, &headers, &body).map(Response::from);
        }
        for _ in 0..=MAX_REDIRECTS {
            let network = self.destinations.check(&url)?;
            let client = self.egress.client(network)?;
            let origin = Origin::of(&url);
            let request = client.request(method.clone(), url).headers(headers.clone()).body(body.clone());
            let sent = request.send().await;
            let response =
                sent.map_err(|error| invalid!("cannot reach {origin}: {}", root_cause(&error.without_url())))?;
            let Some(next) = redirect(&method, &response) else { return Ok(response) };
            if Origin::of(&next) != origin {
                let allowed = self.destinations.check(&next);
                allowed.map_err(|error| error.within(format_args!("{origin} redirected the request")))?;
                headers = portable(&headers);
            }
            url = next;
        }
        Err(invalid!("the request was redirected more than {MAX_REDIRECTS} times"))
    }
}

/// The URL to go on to, if the response is a redirect that keeps the method. A `POST` that went on as a
/// `GET` would seem to have been delivered.
fn redirect(method: &Method, response: &Response) -> Option<Url> {
    let keeps_method = match response.status() {
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => {
            matches!(*method, Method::GET | Method::HEAD)
        }
        _ => false,
    };
    if !keeps_method {
        return None;
    }
    let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
    response.url().join(location).ok()
}

fn portable(headers: &HeaderMap) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| PORTABLE.contains(&name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Reads an answer's body until it ends or is longer than `limit`.
pub async fn read_up_to(response: &mut Response, limit: usize) -> Result<Vec<u8>, Invalid> {
    let broken = |error: reqwest::Error| invalid!("the answer broke off: {}", root_cause(&error.without_url()));
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

/// Resolves a name and checks its addresses. The client connects to the very addresses that were checked,
/// so a name cannot change in between.
struct Resolver(Network);

impl dns::Resolve for Resolver {
    fn resolve(&self, name: dns::Name) -> dns::Resolving {
        let network = self.0;
        Box::pin(async move {
            let addresses: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            addresses.iter().try_for_each(|address| network.check(address.ip()))?;
            Ok(Box::new(addresses.into_iter()) as dns::Addrs)
        })
    }
}
