//! A mock of another system, on loopback.

use std::sync::Arc;

use axum::{
    body::Bytes,
    extract::DefaultBodyLimit,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinSet};

/// A request that the peer has had.
#[derive(Debug, Clone)]
pub struct Seen {
    pub method: Method,
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
}

/// How the peer answers a request. With `None`, it never answers.
type Behaviour = Box<dyn FnMut(&Seen) -> Option<Response> + Send>;

pub struct Peer {
    pub url: String,
    state: Arc<Mutex<(Vec<Seen>, Behaviour)>>,
    _server: JoinSet<()>,
}

impl Seen {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

pub fn status(code: u16) -> Option<Response> {
    answer(StatusCode::from_u16(code).unwrap())
}

pub fn answer(response: impl IntoResponse) -> Option<Response> {
    Some(response.into_response())
}

impl Peer {
    /// Starts a peer, which answers 200 to everything until it is told otherwise.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((Vec::new(), Box::new(|_: &Seen| status(200)) as Behaviour)));
        let shared = Arc::clone(&state);
        let handle = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let seen = Seen { method, path: uri.to_string(), headers, body: String::from_utf8_lossy(&body).into() };
            let response = {
                let (all, behaviour) = &mut *shared.lock();
                all.push(seen.clone());
                behaviour(&seen)
            };
            match response {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        let router = axum::Router::new().fallback(handle).layer(DefaultBodyLimit::disable());
        let mut server = JoinSet::new();
        server.spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, state, _server: server }
    }

    pub fn behave(&self, behaviour: impl FnMut(&Seen) -> Option<Response> + Send + 'static) {
        self.state.lock().1 = Box::new(behaviour);
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().0.clone()
    }

    pub fn bodies(&self) -> Vec<String> {
        self.seen().into_iter().map(|seen| seen.body).collect()
    }

    /// Waits until the peer has had so many requests or more, and returns them.
    pub async fn await_seen(&self, count: usize) -> Vec<Seen> {
        super::eventually(count, async || self.state.lock().0.len().min(count)).await;
        self.seen()
    }
}

/// A port that nothing may connect to.
pub struct Tripwire {
    pub url: String,
    listener: std::net::TcpListener,
}

impl Tripwire {
    pub fn set() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self { url: format!("http://{}", listener.local_addr().unwrap()), listener }
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(self.listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
}
