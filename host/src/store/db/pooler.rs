//! Finds out whether a pooler hands one server connection to several clients.
//!
//! Behind one that does, a prepared statement's name can stand for another client's statement,
//! which then runs without any error.

use sqlx::{Connection, PgConnection, Row, postgres::PgConnectOptions};

/// Which of two clients speaks next. No pooler's order of reuse gives each a connection of its own
/// through all of this.
const TURNS: [usize; 24] = [0, 1, 1, 0, 0, 0, 1, 0, 1, 1, 1, 0, 1, 0, 0, 1, 1, 0, 1, 1, 0, 0, 0, 1];

pub async fn shares_connections(options: &PgConnectOptions) -> sqlx::Result<bool> {
    let mut clients = [PgConnection::connect_with(options).await?, PgConnection::connect_with(options).await?];
    let mut backends = [None, None];
    let mut shared = false;
    for client in TURNS {
        // The simple protocol prepares nothing, so it is safe whatever the answer.
        let backend: i32 =
            sqlx::raw_sql("SELECT pg_backend_pid()").fetch_one(&mut clients[client]).await?.try_get(0)?;
        shared |= *backends[client].get_or_insert(backend) != backend || backends[0] == backends[1];
    }
    for client in clients {
        client.close().await?;
    }
    Ok(shared)
}
