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
use crate::support::{PATIENCE, dialect::iso};

/// The tasks of a round. Each has a number, whose last two digits say what it is.
pub const ROUND: u64 = 100;
const POSTED: Range<u64> = 0..35;
const DELAYED: Range<u64> = 35..40;
const TALLIES: Range<u64> = 40..50;
const FROM_SQL: Range<u64> = 50..55;
const ORDERED: Range<u64> = 55..95;
const TIMERS: Range<u64> = 95..98;
const REMINDERS: Range<u64> = 98..100;

/// An ordered event's key is its number modulo this.
pub const KEYS: u64 = 17;
/// The checkpoints of a task that takes steps.
pub const STEPS: u64 = 3;

pub fn kind(n: u64) -> &'static str {
    match n % ROUND {
        rest if DELAYED.contains(&rest) => "delayed",
        rest if TALLIES.contains(&rest) => "tally",
        rest if ORDERED.contains(&rest) => "ordered",
        rest if TIMERS.contains(&rest) => "timer",
        rest if REMINDERS.contains(&rest) => "reminder",
        _ => "loose",
    }
}

/// What the handler is to do for task `n` beside its entry. The divisors are primes, so that each kind of task gets
/// some of each action.
pub fn then(n: u64) -> Option<&'static str> {
    let orders = [(1999, "fail-for-good"), (499, "fail-once"), (199, "message"), (101, "steps"), (47, "follow-up")];
    let takes_orders = !["reminder", "tally"].contains(&kind(n));
    orders.into_iter().find(|(divisor, _)| takes_orders && n % divisor == 1).map(|(_, order)| order)
}

pub struct Application<'a> {
    pub cluster: &'a Cluster,
    /// Whether a failed request is sent again. Without faults none is, so the hosts need remember no idempotency key.
    pub repeats_requests: bool,
}

impl Application<'_> {
    pub async fn send(&self, round: u64) {
        self.prepare(round).await;
        tokio::join!(
            self.post("loose", round, POSTED),
            self.post("tally", round, TALLIES),
            self.post("ordered", round, ORDERED),
            self.commit(round),
        );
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

    /// Inserts the rows that the tallies add to, and drafts of the timers, which are due at once.
    async fn prepare(&self, round: u64) {
        let db = &self.cluster.db;
        let draft = |n| db.set_timer("ledger", n, &iso(Utc::now()), json!({"n": n, "is_draft": true}));
        let sql = format!(
            "INSERT INTO tally (n) VALUES {}; {}",
            numbers(round, TALLIES).map(|n| format!("({n})")).join(", "),
            numbers(round, TIMERS).map(draft).join(" "),
        );
        self.cluster.commit_once(&sql).await;
    }

    /// Commits one transaction that adds delayed events and deadline rows, moves the timers, and locks rows
    /// that runs want, in the opposite order. It notes which drafts had run by the move.
    async fn commit(&self, round: u64) {
        let db = &self.cluster.db;
        let now = Utc::now().timestamp_millis();
        // Some tasks are due already, and follow their keys' delayed events.
        let due = |n: u64| now + (n * 37 % 500) as i64 - 100;
        let at = |n| DateTime::from_timestamp_millis(due(n)).unwrap();
        let event = |queue, n| db.add_event("ledger", queue, job(n, due(n)), Some(at(n)));
        let sql = format!(
            "INSERT INTO sent VALUES ({round});
             {loose} {delayed} {timers}
             INSERT INTO ran_before_move SELECT n FROM effect WHERE kind = 'draft' AND n IN ({drafts});
             {touches};
             INSERT INTO reminder VALUES {reminders}",
            loose = numbers(round, FROM_SQL).map(|n| event("loose", n)).join(" "),
            delayed = numbers(round, DELAYED).map(|n| event("delayed", n)).join(" "),
            timers = numbers(round, TIMERS).map(|n| db.set_timer("ledger", n, &iso(at(n)), job(n, due(n)))).join(" "),
            drafts = numbers(round, TIMERS).join(", "),
            touches = numbers(round, TALLIES)
                .rev()
                .map(|n| format!("UPDATE tally SET total = total WHERE n = {n}"))
                .join("; "),
            reminders = numbers(round, REMINDERS).map(|n| format!("({n}, {})", db.time(at(n)))).join(", "),
        );
        self.cluster.commit_once(&sql).await;
    }
}

fn numbers(round: u64, part: Range<u64>) -> Range<u64> {
    round * ROUND + part.start..round * ROUND + part.end
}

fn job(n: u64, due_ms: i64) -> Value {
    json!({"n": n, "key": n % KEYS, "due_ms": due_ms, "then": then(n)})
}
