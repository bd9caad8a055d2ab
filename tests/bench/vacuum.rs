//! How fast a backlog drains while an old snapshot keeps PostgreSQL from clearing away ended tasks.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;

use crate::support::{Database, Host, Kind, Server, Setup, eventually};

const RATE: u64 = 2000;
const KEYS: u64 = 500;
const BACKLOG: u64 = 100_000;

/// One queue of the plugin `workloads`, on a database of its own.
struct Line {
    queue: &'static str,
    db: Database,
    host: Host,
    sent: u64,
}

pub async fn run(seconds: u64) {
    let server = Server::find_or_start(Kind::Postgres, Setup::Default);
    let mut lines = Vec::new();
    let mut normal = Vec::new();
    let mut snapshots = Vec::new();
    // Neither handler writes, because the snapshot would slow down the application's own rows too.
    for queue in ["noop", "keyed"] {
        let db = Database::create(&server).await;
        db.run(include_str!("../peers/schema.sql")).await;
        let mut line = Line { queue, host: Host::start(&db, &[]).await, db, sent: 0 };
        line.host.install("workloads").await;
        normal.push(line.rate().await);
        line.db.run("VACUUM ANALYZE").await;
        snapshots.push(line.db.begin("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1").await);
        lines.push(line);
    }

    let mut pace = tokio::time::interval(Duration::from_millis(10));
    for _ in 0..seconds * 100 {
        pace.tick().await;
        join_all(lines.iter_mut().map(|line| line.send(RATE / 100))).await;
    }
    for line in &lines {
        println!("{}: {} tasks behind after {seconds} s at {RATE} a second", line.queue, line.sent - line.done().await);
    }
    for (line, normal) in lines.iter_mut().zip(normal) {
        let pressed = line.rate().await;
        println!(
            "{}: {normal:.0} tasks/s normally, {pressed:.0} behind the snapshot ({:.0}%)",
            line.queue,
            pressed / normal * 100.0
        );
    }
}

impl Line {
    async fn send(&mut self, count: u64) {
        let events = (self.sent..self.sent + count).map(|n| json!({"id": n, "key": n % KEYS, "seq": n / KEYS + 1}));
        self.host.trigger("workloads", self.queue).enqueue(events.collect()).await;
        self.sent += count;
    }

    async fn done(&self) -> u64 {
        self.host.metric(&["tickhost_tasks_succeeded_total"]).await
    }

    /// Tasks per second, as the median of three drains.
    async fn rate(&mut self) -> f64 {
        let trigger = self.host.trigger("workloads", self.queue);
        let mut rates = Vec::new();
        for _ in 0..3 {
            eventually(self.sent, async || self.done().await).await;
            trigger.pause(true).await;
            for _ in 0..BACKLOG / 5000 {
                self.send(5000).await;
            }
            let began = Instant::now();
            let drained = async {
                eventually(self.sent, async || self.done().await).await;
                began.elapsed()
            };
            let ((), elapsed) = tokio::join!(trigger.pause(false), drained);
            rates.push(BACKLOG as f64 / elapsed.as_secs_f64());
        }
        rates.sort_by(f64::total_cmp);
        rates[1]
    }
}
