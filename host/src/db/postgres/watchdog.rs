//! Ends the transactions of frozen hosts.
//!
//! The server's own time-outs miss a client that has stopped in the middle of a statement. So each
//! transaction shows its limit in `application_name`, and every host holds the others to theirs.

use sea_query::Expr;

use crate::db::{Conn, Result, Row, sql};

const OVERDUE: &str = "datname = current_database() AND usename = session_user AND pid <> pg_backend_pid()
    AND xact_start + CAST(substring(application_name FROM 'tickhost [(]([0-9]{1,12} ms)[)]$') AS interval)
        < clock_timestamp()";

/// Whether any transaction has outlived its limit.
pub fn is_needed() -> Expr {
    Expr::cust(format!("EXISTS (SELECT FROM pg_stat_activity WHERE {OVERDUE})"))
}

/// Ends the overdue transactions, waits a moment for their locks to be free, and tells how many there were.
pub async fn terminate(conn: &mut Conn) -> Result<u64> {
    let terminate = sql!(
        "SELECT count(pg_terminate_backend(pid, 1000)) FROM pg_stat_activity WHERE {overdue}",
        overdue = Expr::cust(OVERDUE)
    );
    conn.one(terminate, Row::take).await
}
