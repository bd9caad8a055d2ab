//! Accepts connections, and bounds what slow or many clients can hold.

use std::{sync::Arc, time::Duration};

use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::socket::Socket;
use crate::host::Host;

/// How long a shutdown waits for requests.
const CLOSE_LIMIT: Duration = Duration::from_secs(5);
/// What each connection may buffer of a request, beside the memory that requests share.
const BUFFER: usize = 64 << 10;

pub async fn serve(mut listener: TcpListener, host: Arc<Host>, shutdown: CancellationToken) {
    let limits = host.config.limits;
    let service = TowerToHyperService::new(super::router(host));
    let mut protocol = http1::Builder::new();
    // The timeout for headers also ends connections that are idle between requests.
    protocol.timer(TokioTimer::new()).header_read_timeout(limits.client_time.duration()).max_buf_size(BUFFER);
    let most_clients = most_clients(limits.connections);
    let mut clients = JoinSet::new();
    loop {
        let stream = tokio::select! {
            () = shutdown.cancelled() => break,
            Some(_) = clients.join_next() => continue,
            (stream, _) = Listener::accept(&mut listener), if clients.len() < most_clients => stream,
        };
        let _ = stream.set_nodelay(true);
        let socket = TokioIo::new(Socket::new(stream, limits.client_time.duration()));
        let connection = protocol.serve_connection(socket, service.clone());
        let shutdown = shutdown.clone();
        clients.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    let all_closed = async { while clients.join_next().await.is_some() {} };
    let _ = tokio::time::timeout(CLOSE_LIMIT, all_closed).await;
}

/// Clients get half of the process's file descriptors at the most. The rest are for the database, for
/// outgoing requests and for the compiler.
fn most_clients(wanted: u32) -> usize {
    let descriptors = rlimit::increase_nofile_limit(u64::MAX).unwrap_or(u64::MAX);
    let most = u64::from(wanted).min(descriptors / 2);
    if most < wanted.into() {
        tracing::warn!(descriptors, clients = most, "the limit on open files allows fewer clients than --connections");
    }
    most as usize
}
