//! Tasks per second and lateness for each shipped plugin. `TICKHOST_BENCH_SCALE` multiplies the backlogs.

use chrono::{DateTime, Utc};
use serde_json::Value;
use strum::VariantArray;

use crate::{
    support::{Database, Host, Kind, Server, Setup, host::Trigger},
    workloads::Workload,
};

const ROUNDS: usize = 3;
/// How many tasks measure lateness, and the milliseconds between their due times.
const PACED: (u64, i64) = (1000, 5);

/// Runs the benchmark, for the rows whose names contain all of the `filters`.
pub async fn run(filters: &[String]) {
    println!(
        "{:<9} {:<15} {:>8} {:>9} {:>9} {:>9} {:>9}",
        "database", "plugin", "tasks", "tasks/s", "late p50", "late p99", "peak RSS"
    );
    for &kind in Kind::VARIANTS {
        let name = kind.to_string();
        let is_chosen =
            |workload: &Workload| filters.iter().all(|filter| format!("{name} {}", workload.plugin()).contains(filter));
        if !Workload::ALL.iter().any(is_chosen) {
            continue;
        }
        if let Some(lack) = kind.lack() {
            println!("NOT RUN: {name}, which needs {lack}.");
            continue;
        }
        let server = Server::find_or_start(kind, Setup::Default);
        for workload in Workload::ALL.into_iter().filter(is_chosen) {
            let tasks = workload.backlog() * scale();
            let mut rounds = Vec::new();
            for _ in 0..ROUNDS {
                rounds.push(drain(&server, workload, tasks).await);
            }
            rounds.sort();
            let (rate, memory) = &rounds[ROUNDS / 2];
            let [p50, p99] = lateness(&server, workload).await;
            println!(
                "{name:<9} {:<15} {tasks:>8} {rate:>9} {p50:>6.1} ms {p99:>6.1} ms {memory:>9}",
                workload.plugin()
            );
        }
    }
}

pub fn scale() -> u64 {
    std::env::var("TICKHOST_BENCH_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

async fn start(server: &Server, workload: Workload) -> (Database, Host, Trigger) {
    let db = Database::create(server).await;
    db.add_schema(workload.plugin()).await;
    let host = Host::start(&db, &[]).await;
    let plugin = host.install(workload.plugin()).await;
    if plugin["triggers"].as_array().unwrap().iter().any(|trigger| trigger["name"] == "sweep") {
        host.trigger(workload.plugin(), "sweep").pause(true).await;
    }
    let trigger = host.trigger(workload.plugin(), workload.triggers()[0]);
    (db, host, trigger)
}

pub fn time(run: &Value, field: &str) -> DateTime<Utc> {
    run[field].as_str().unwrap().parse().unwrap()
}

/// Waits, without loading the database, until each of the workload's triggers has done its tasks.
async fn finish(host: &Host, workload: Workload, tasks: u64) {
    let expected = tasks * workload.triggers().len() as u64;
    while host.metric(&["tickhost_tasks_succeeded_total"]).await < expected {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
}

/// Tasks per second, from resuming a paused trigger that has a backlog to the end of the last run.
pub async fn drain(server: &Server, workload: Workload, tasks: u64) -> (u64, String) {
    let (db, host, trigger) = start(server, workload).await;
    trigger.pause(true).await;
    workload.add(&db, &trigger, tasks, Utc::now() - chrono::TimeDelta::hours(1), 1).await;
    db.settle().await;

    let began = Utc::now();
    trigger.pause(false).await;
    finish(&host, workload, tasks).await;
    let peak = host.peak_mib();
    let last = host.trigger(workload.plugin(), workload.triggers().last().unwrap());
    let ended = last.runs().await.iter().map(|run| time(run, "ended-at")).max().unwrap();
    workload.check(&db, tasks).await;

    host.kill().await;
    db.remove().await;
    let rate = (tasks as f64 / (ended - began).as_seconds_f64()) as u64;
    let memory = peak.map_or("?".into(), |mib| format!("{mib} MiB"));
    (rate, memory)
}

async fn lateness(server: &Server, workload: Workload) -> [f64; 2] {
    let (db, host, trigger) = start(server, workload).await;
    let (tasks, spacing) = PACED;
    workload.add_paced(&db, &trigger, tasks, spacing).await;
    finish(&host, workload, tasks).await;
    workload.check(&db, tasks).await;

    let late = percentiles(&trigger.runs().await);
    host.kill().await;
    db.remove().await;
    late
}

/// The p50 and p99 of the milliseconds from a task's due time to the start of its run. Each task counts as being
/// as late as the most overdue task of its run.
pub fn percentiles(runs: &[Value]) -> [f64; 2] {
    let of_run = |run: &Value| {
        let late = (time(run, "started-at") - time(run, "scheduled-at")).as_seconds_f64() * 1000.0;
        vec![late; run["succeeded"].as_u64().unwrap() as usize]
    };
    let mut samples: Vec<_> = runs.iter().flat_map(of_run).collect();
    samples.sort_by(f64::total_cmp);
    [50, 99].map(|percent| samples[samples.len() * percent / 100])
}
