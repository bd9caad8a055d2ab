//! Finds out whether a pooler hands one server connection to several clients.
//!
//! Behind one that does, a prepared statement's name can stand for another client's statement,
//! which then runs without any error.

use tokio_postgres::Error;

use super::{connection::Connection, url::Address};

/// Which of two clients speaks next. No pooler's order of reuse gives each a connection of its own
/// through all of this.
const TURNS: [usize; 24] = [0, 1, 1, 0, 0, 0, 1, 0, 1, 1, 1, 0, 1, 0, 0, 1, 1, 0, 1, 1, 0, 0, 0, 1];

pub async fn shares_connections(first: &Connection, address: &Address) -> Result<bool, Error> {
    let second = Connection::open(address).await?;
    let mut backends = [None, None];
    let mut shared = false;
    for client in TURNS {
        let connection = [first, &second][client];
        // The statement has no name, so it is safe whatever the answer.
        let row = connection.client.query_typed_one("SELECT pg_backend_pid()", &[]).await?;
        let backend: i32 = row.try_get(0)?;
        let first_backend = *backends[client].get_or_insert(backend);
        let has_moved = backend != first_backend;
        shared |= has_moved || backends[0] == backends[1];
    }
    second.close().await;
    Ok(shared)
}
