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
        signature,
    },
    invalid, require,
};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const MAX_REDIRECTS: usize = 5;
/// These frame a request, and are the client's to write.
const FRAMING: [HeaderName; 6] =
    [header::HOST, header::CONTENT_LENGTH, header::TRANSFER_ENCODING, header::CONNECTION, header::UPGRADE, header::TE];
/// Any other header may be a credential, and so does not follow a redirect to another origin.
const PORTABLE: [&str; 6] =
    ["accept", "content-type", "idempotency-key", signature::ID, signature::TIMESTAMP, signature::SIGNATURE];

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

/// One plugin's way out.
#[derive(Clone)]
pub struct Outlet {
    egress: Egress,
    destinations: Arc<Destinations>,
}

/// Chooses the cryptography for TLS. The database's TLS uses ring too, and a second provider would double the C code.
#[allow(deprecated)]
pub fn use_ring() {
    // It fails only if there is one already.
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

    /// One for each network, so that no connection to a private address is reused without the grant.
    /// A proxy would resolve names unchecked.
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
        self.clients[network as usize].get_or_init(build).as_ref().map_err(Clone::clone)
    }
}

impl Outlet {
    /// Returns once the answer's headers have come. An error names the origin, and no more of the URL.
    pub async fn send(&self, request: http::Request<Bytes>) -> Result<Response, Invalid> {
        let (http::request::Parts { method, uri, mut headers, .. }, body) = request.into_parts();
        require!(method != Method::CONNECT, "a plugin cannot open a tunnel");
        let mut url = origin::parse_url(&uri.to_string())?;
        FRAMING.iter().for_each(|name| drop(headers.remove(name)));
        if let Some(stand_in) = &self.egress.stand_in {
            self.destinations.check(&url)?;
            return stand_in.answer(&method, &url, &headers, &body).map(Response::from);
        }
        for _ in 0..=MAX_REDIRECTS {
            let (client, origin) = (self.egress.client(self.destinations.check(&url)?)?, Origin::of(&url));
            let sent = client.request(method.clone(), url).headers(headers.clone()).body(body.clone()).send().await;
            let response =
                sent.map_err(|error| invalid!("cannot reach {origin}: {}", root_cause(&error.without_url())))?;
            let Some(next) = redirect(&method, &response) else { return Ok(response) };
            if Origin::of(&next) != origin {
                self.destinations
                    .check(&next)
                    .map_err(|error| error.within(format_args!("{origin} redirected the request")))?;
                headers = portable(&headers);
            }
            url = next;
        }
        Err(invalid!("the request was redirected more than {MAX_REDIRECTS} times"))
    }
}

/// Only a redirect that keeps the method is followed. A `POST` that went on as a `GET` would seem
/// to have been delivered.
fn redirect(method: &Method, response: &Response) -> Option<Url> {
    let followed = match response.status() {
        StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
        StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => {
            matches!(*method, Method::GET | Method::HEAD)
        }
        _ => false,
    };
    response.url().join(response.headers().get(header::LOCATION).filter(|_| followed)?.to_str().ok()?).ok()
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

/// The client connects to the very addresses that were checked, so a name cannot change in between.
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
