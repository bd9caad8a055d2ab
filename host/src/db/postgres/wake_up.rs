//! Wakes a sleeping host when the application, or another host, has committed something for it.
//!
//! A `NOTIFY` makes its transaction commit alone, so the application must not send one each time.
//! A host holds an advisory lock while it sleeps. An enqueue tries to share that lock, and notifies
//! only if it cannot. If it can, no host falls asleep before it has ended.

use std::{convert::Infallible, time::Duration};

use prometheus_client::metrics::counter::Counter;
use tokio::time::{Instant, sleep, timeout};

use super::{connection::Connection, url::Address};
use crate::db::{Error, Result, reply::answered};

pub const CHANNEL: &str = "tickhost";
/// "tickbell" in ASCII. The migration has it too.
const LOCK: i64 = 0x7469_636b_6265_6c6c;

/// How long a host stays awake once woken, and so how seldom a busy application notifies.
const LINGER: Duration = Duration::from_millis(200);
/// The pauses between looks while awake.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// How often a host that relies on another's lock checks that the other is still there.
const TAKE_OVER: Duration = Duration::from_secs(5);
/// How often the host that has the lock checks its own connection. The server ends one that has
/// been silent for three times as long, so that a frozen host does not keep the lock.
const HEARTBEAT: Duration = Duration::from_secs(60);
/// The pause between polls where `LISTEN` does not work.
const POLL: Duration = Duration::from_secs(1);

pub async fn poll(wake: impl Fn()) {
    loop {
        sleep(POLL).await;
        wake();
    }
}

pub async fn listen(address: &Address, statements: &Counter, wake: impl Fn()) {
    loop {
        let Err(error) = relay(address, statements, &wake).await;
        tracing::debug!(%error, "cannot listen");
        sleep(POLL).await;
        wake();
    }
}

async fn relay(address: &Address, statements: &Counter, wake: &impl Fn()) -> Result<Infallible> {
    // The listener has a connection of its own, so that the lock cannot outlive this function on one that is reused.
    let mut listener = answered(Connection::open(address)).await?;
    let setup = format!("LISTEN {CHANNEL}; SET idle_session_timeout = {}", (HEARTBEAT * 3).as_millis());
    answered(listener.client.batch_execute(&setup)).await?;

    let mut awake_until = Instant::now();
    loop {
        let holds_lock = stay_awake(&mut listener, awake_until, statements, wake).await?;
        let longest_sleep = if holds_lock { HEARTBEAT } else { TAKE_OVER };
        match timeout(longest_sleep, listener.notified.changed()).await {
            Ok(woken) => woken.map_err(|_| Error::Unavailable("the connection has closed".into()))?,
            Err(_) => continue,
        };
        wake();
        awake_until = Instant::now() + LINGER;
        statements.inc();
        answered(listener.client.batch_execute("SELECT pg_advisory_unlock_all()")).await?;
    }
}

/// Keeps calling `wake` until `until`, and then until some host holds the lock. Tells whether it is this one.
async fn stay_awake(listener: &mut Connection, until: Instant, statements: &Counter, wake: &impl Fn()) -> Result<bool> {
    let holder = format!(
        "SELECT CASE WHEN pg_try_advisory_lock({LOCK}) THEN true
                     WHEN NOT pg_try_advisory_lock_shared({LOCK}) THEN false
                     WHEN pg_advisory_unlock_shared({LOCK}) THEN NULL END"
    );
    let mut pause = SHORTEST_PAUSE;
    loop {
        if Instant::now() >= until {
            listener.notified.mark_unchanged();
            statements.inc();
            let answer = answered(listener.client.query_typed_one(&holder, &[])).await?;
            if let Some(is_this_host) = answer.try_get(0)? {
                wake();
                return Ok(is_this_host);
            }
        }
        sleep(pause).await;
        wake();
        pause = LONGEST_PAUSE.min(pause * 3 / 2);
    }
}
