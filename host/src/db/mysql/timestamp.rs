//! `TIMESTAMP` columns, which hold instants but are written and compared in the session's local time.
//!
//! A local time cannot name one half of the hour that the clocks repeat. A statement that would write such an instant
//! fails, and is sent again with the session's zone fixed at its present offset. The application's defaults read the
//! same clock either way.

use sea_query::Expr;
use sqlx::{Executor, MySqlConnection};

use super::{error, wire};
use crate::db::reply::Reply;

/// The seconds since 1970 that the type can hold.
pub const RANGE: std::ops::RangeInclusive<i64> = 1..=i32::MAX as i64;

const FIX_ZONE: &str = "SET @tickhost_zone = @@time_zone, time_zone = CONCAT(IF(NOW() < UTC_TIMESTAMP(), '', '+'),
                            TIME_FORMAT(TIMEDIFF(NOW(), UTC_TIMESTAMP()), '%H:%i'))";

/// A zero date gives 0, which the type cannot hold otherwise.
pub fn to_micros(stored: Expr) -> Expr {
    Expr::cust_with_expr("NULLIF(CAST(UNIX_TIMESTAMP(?) * 1000000 AS SIGNED), 0)", stored)
}

/// An overflow is the one way for an expression to fail.
pub fn from_micros(micros: Expr) -> Expr {
    let local = Expr::cust_with_expr("FROM_UNIXTIME(? * 0.000001)", micros.clone());
    Expr::cust_with_exprs("IF(EXP(1000 * (UNIX_TIMESTAMP(?) * 1000000 <> ?)), ?, NULL)", [local.clone(), micros, local])
}

/// The local time of a second, or else `otherwise` if the clocks change within a day of it.
pub fn local_or(second: i64, otherwise: Expr) -> Expr {
    let (before, after) = (second - 86_400, second + 86_400);
    let is_steady = format!("TIMESTAMPDIFF(SECOND, FROM_UNIXTIME({before}), FROM_UNIXTIME({after})) = 172800");
    Expr::cust_with_expr(format!("IF({is_steady}, FROM_UNIXTIME({second}), ?)"), otherwise)
}

/// Sends a statement, and sends it again if [`from_micros`] has failed.
pub async fn send(conn: &mut MySqlConnection, text: &str, reply: &mut Reply) -> sqlx::Result<()> {
    match wire::send(conn, text, reply).await {
        Err(error) if error::number(&error) == Some(error::OVERFLOW) && error.to_string().contains("'exp(") => {}
        ended => return ended,
    }
    conn.execute(FIX_ZONE).await?;
    reply.clear();
    let sent = wire::send(conn, text, reply).await;
    conn.execute("SET time_zone = @tickhost_zone").await?;
    sent
}
