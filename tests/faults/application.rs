//! Gives the hosts work in numbered rounds, and sends each part again until it knows that it was accepted.

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::support::PATIENCE;

/// The tasks of a round. Each has a number, whose last two digits say what it is.
pub const ROUND: u64 = 100;
const POSTED: Range<u64> = 0..50;
const FROM_SQL: Range<u64> = 50..55;
const ORDERED: Range<u64> = 55..95;
const TIMERS: Range<u64> = 95..98;
const REMINDERS: Range<u64> = 98..100;

/// An ordered event's key is its number modulo this.
pub const KEYS: u64 = 17;

pub fn kind(n: u64) -> &'static str {
    match n % ROUND {
        rest if ORDERED.contains(&rest) => "ordered",
        rest if TIMERS.contains(&rest) => "timer",
        rest if REMINDERS.contains(&rest) => "reminder",
        _ => "loose",
    }
}

/// What the handler is to do beside its entry. The divisors are primes, so that each kind has some of each.
pub fn then(n: u64) -> Option<&'static str> {
    let orders = [(1999, "fail-for-good"), (499, "fail-once"), (199, "message"), (47, "follow-up")];
    orders.into_iter().find(|(divisor, _)| n % divisor == 1 && kind(n) != "reminder").map(|(_, order)| order)
}

pub struct Application<'a> {
    pub cluster: &'a Cluster,
    /// Without faults there is no need to, and no need for a key that the hosts must remember.
    pub repeats_requests: bool,
}

impl Application<'_> {
    pub async fn send(&self, round: u64) {
        tokio::join!(self.post("loose", round, POSTED), self.post("ordered", round, ORDERED), self.commit(round));
    }

    async fn post(&self, queue: &str, round: u64, part: Range<u64>) {
        let events: Value = numbers(round, part).map(|n| job(n, 0)).collect();
        let began = Instant::now();
        for api in self.cluster.apis.iter().cycle().skip(round as usize % self.cluster.apis.len()) {
            let api = api.lock().clone();
            let path = format!("{}/events", api.trigger("ledger", queue).path);
            let mut request = api.request(Method::POST, &path).bearer_auth(&api.token).json(&events);
            if self.repeats_requests {
                request =
                    request.header("idempotency-key", round).timeout(Duration::from_millis(100) + began.elapsed() / 2);
            }
            let status = request.send().await.ok().map(|reply| reply.status().as_u16());
            if status == Some(202) {
                return;
            }
            assert!(self.repeats_requests && matches!(status, None | Some(503)), "round {round} got {status:?}");
            assert!(began.elapsed() < PATIENCE, "no host accepts round {round}");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Delayed events, timers and deadline rows, in one transaction of the application's.
    async fn commit(&self, round: u64) {
        let (db, now) = (&self.cluster.db, Utc::now().timestamp_millis());
        let due = |n: u64| now + (n * 37 % 400) as i64;
        let at = |n| db.time(DateTime::from_timestamp_millis(due(n)).unwrap());
        let rows = |part, row: &dyn Fn(u64) -> String| numbers(round, part).map(row).join(", ");
        let sql = format!(
            "INSERT INTO sent VALUES ({round});
             INSERT INTO {} (plugin, \"trigger\", at, payload) VALUES {};
             INSERT INTO {} (plugin, \"trigger\", key, at, payload) VALUES {};
             INSERT INTO reminder VALUES {}",
            db.own("event"),
            rows(FROM_SQL, &|n| format!("('ledger', 'loose', {}, '{}')", at(n), job(n, due(n)))),
            db.own("timer"),
            rows(TIMERS, &|n| format!("('ledger', 'timer', '{n}', {}, '{}')", at(n), job(n, due(n)))),
            rows(REMINDERS, &|n| format!("({n}, {})", at(n))),
        );
        let began = Instant::now();
        while let Err(error) = db.try_transaction(&sql).await {
            // An earlier attempt has committed after all.
            if error.as_database_error().is_some_and(|error| error.is_unique_violation()) {
                return;
            }
            assert!(db.is_postgres() && began.elapsed() < PATIENCE, "the application's write failed: {error}");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

fn numbers(round: u64, part: Range<u64>) -> Range<u64> {
    round * ROUND + part.start..round * ROUND + part.end
}

fn job(n: u64, due_ms: i64) -> Value {
    json!({"n": n, "key": n % KEYS, "due_ms": due_ms, "then": then(n)})
}
