//! Notices that the application, or another host, has committed something.
//!
//! The server has no notifications, so each such transaction adds a row to `tickhost_wake_up`, and hosts poll the
//! newest ids. Adding rows, unlike counting in one, does not make the application's transactions take turns.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use sqlx::MySqlPool;
use tokio::time::sleep;

use super::error::sort;
use crate::db::reply::answered;

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// So many of the newest rows are looked at, because a transaction may commit after others that began later.
const NEWEST: i64 = 100;
/// Older rows are deleted once there are so many.
const SURPLUS: i64 = 1000;

pub async fn poll(pool: &MySqlPool, statements: &Counter, wake: impl Fn()) {
    let mut last = None;
    let mut deleted_up_to = 0;
    loop {
        statements.inc();
        let look = sqlx::query_as::<_, (i64, i64)>(
            "SELECT CAST(coalesce(sum(id), 0) AS SIGNED), coalesce(min(id), 0)
             FROM (SELECT id FROM tickhost_wake_up ORDER BY id DESC LIMIT ?) AS newest",
        );
        let seen = answered(async { look.bind(NEWEST).fetch_one(pool).await.map_err(sort) }).await.ok();
        if seen != last {
            last = seen;
            wake();
        }
        if let Some((_, oldest)) = seen.filter(|&(_, oldest)| oldest > deleted_up_to + SURPLUS) {
            deleted_up_to = oldest;
            // A row that is not committed yet makes this wait and fail. The next delete then takes what is left.
            let delete = sqlx::query("DELETE FROM tickhost_wake_up WHERE id < ? ORDER BY id LIMIT 20000").bind(oldest);
            let pool = pool.clone();
            tokio::spawn(async move { delete.execute(&pool).await });
        }
        sleep(LOOK_EVERY).await;
    }
}
