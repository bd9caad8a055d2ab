//! What the host adds to a database's own work: `hold-expiry` beside the same SQL, and how late timers run.

use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use itertools::Itertools;
use serde_json::json;

use crate::{
    plugins,
    support::{Database, Host, Kind, Server, Setup, dialect::iso, eventually},
    workloads::Workload,
};

const ROUNDS: usize = 3;
/// The rows in each transaction without a scheduler, as in the plugin's batches.
const BATCH: u64 = 1000;
const TIMERS: u64 = 1000;

pub async fn run(kind: Kind) {
    let server = Server::find_or_start(kind, Setup::Default);
    let holds = Workload::Holds.backlog() * plugins::scale();
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        rates[0].push(plugins::drain(&server, Workload::Holds, holds).await.0);
        rates[1].push(without_scheduler(&server, holds).await);
    }
    let [hosted, bare] = rates.map(|rounds| rounds.into_iter().sorted().nth(ROUNDS / 2).unwrap());
    println!("{kind}: {holds} holds: hold-expiry {hosted}/s, the same SQL {bare}/s: {}%", hosted * 100 / bare);

    for way in [Way::Api, Way::Sql] {
        for ahead in [TimeDelta::seconds(1), TimeDelta::zero()] {
            let [p50, p99] = lateness(&server, way, ahead).await;
            println!("{kind}: timers by {way:?}, {} s ahead: p50 {p50:.1} ms, p99 {p99:.1} ms", ahead.num_seconds());
        }
    }
}

/// Holds per second, for two connections that each lock a batch, expire it and free its seats.
async fn without_scheduler(server: &Server, holds: u64) -> u64 {
    let db = Database::create(server).await;
    db.add_schema("hold-expiry").await;
    Workload::add_holds(&db, holds, &db.time_after(Utc::now() - TimeDelta::hours(1), "i")).await;
    db.settle().await;

    let began = Instant::now();
    let work = async || while expire_batch(&db).await {};
    tokio::join!(work(), work());
    let rate = holds as f64 / began.elapsed().as_secs_f64();
    Workload::Holds.check(&db, holds).await;
    db.remove().await;
    rate as u64
}

/// Tells whether there was a batch.
async fn expire_batch(db: &Database) -> bool {
    let mut transaction = db.begin_read_committed().await;
    let lock = format!(
        "SELECT id, seat_id FROM hold WHERE status = 'ACTIVE' AND expires_at <= now()
         ORDER BY expires_at LIMIT {BATCH} FOR UPDATE SKIP LOCKED"
    );
    let rows = transaction.try_rows(&lock).await.unwrap();
    if rows.is_empty() {
        return false;
    }
    let (holds, seats): (Vec<_>, Vec<_>) = rows.iter().map(|row| row.split_once('|').unwrap()).unzip();
    let expire = format!(
        "UPDATE hold SET status = 'EXPIRED' WHERE id IN ({});
         UPDATE seat SET status = 'AVAILABLE' WHERE id IN ({}) AND status = 'HELD'
         AND NOT EXISTS (SELECT 1 FROM hold WHERE seat_id = seat.id AND status = 'ACTIVE')",
        holds.join(", "),
        seats.join(", ")
    );
    transaction.try_run(&expire).await.unwrap();
    transaction.commit().await.unwrap();
    true
}

/// How a timer is set.
#[derive(Debug, Clone, Copy)]
enum Way {
    Api,
    Sql,
}

/// The p50 and p99 of the milliseconds from a timer's time to the start of its run, at 50 timers a second.
async fn lateness(server: &Server, way: Way, ahead: TimeDelta) -> [f64; 2] {
    let db = Database::create(server).await;
    db.run(&include_str!("../guests/probe/schema.sql").replace("SERIAL_KEY", db.serial_key())).await;
    let host = Host::start(&db, &[]).await;
    host.install("probe").await;
    let timers = host.trigger("probe", "timer");

    let mut pace = tokio::time::interval(Duration::from_millis(20));
    for key in 0..TIMERS {
        pace.tick().await;
        // The timers fall at any point between two requests.
        let at = Utc::now() + ahead + ahead * (key * 7 % 20) as i32 / 1000;
        let payload = json!({"steps": [{"write": "ran"}]});
        match way {
            Way::Api => timers.set_timer(key, at, payload).await,
            Way::Sql => db.run(&db.set_timer("probe", key, &iso(at), payload)).await,
        }
    }
    eventually(TIMERS, async || db.count("ledger").await).await;
    let late = plugins::percentiles(&timers.runs().await);
    host.kill().await;
    db.remove().await;
    late
}
