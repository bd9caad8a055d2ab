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

use crate::service::Host;

/// How long a shutdown waits for requests.
const CLOSE_LIMIT: Duration = Duration::from_secs(5);

pub async fn serve(mut listener: TcpListener, host: Arc<Host>, shutdown: CancellationToken) {
    let (limits, service) = (host.config.limits, TowerToHyperService::new(super::router(host)));
    let mut protocol = http1::Builder::new();
    // This also ends connections that are idle between requests.
    protocol.timer(TokioTimer::new()).header_read_timeout(limits.client_time.duration());
    let mut clients = JoinSet::new();
    loop {
        let stream = tokio::select! {
            () = shutdown.cancelled() => break,
            Some(_) = clients.join_next() => continue,
            (stream, _) = Listener::accept(&mut listener), if clients.len() < limits.connections as usize => stream,
        };
        let _ = stream.set_nodelay(true);
        let (connection, shutdown) =
            (protocol.serve_connection(TokioIo::new(stream), service.clone()), shutdown.clone());
        clients.spawn(async move {
            let mut connection = std::pin::pin!(connection);
            if shutdown.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
    drop(listener);
    let _ = tokio::time::timeout(CLOSE_LIMIT, async { while clients.join_next().await.is_some() {} }).await;
}
