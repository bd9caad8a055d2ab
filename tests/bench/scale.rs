//! Measures the costs that should not grow with what is stored, at a usual size and at ten times that.

use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{Database, Host, Kind, Server, Setup, eventually};

const IDLE: Duration = Duration::from_secs(18);
const DUE: u64 = 100;

pub async fn run(filters: &[String]) {
    for kind in [Kind::Postgres, Kind::Sqlite] {
        let name = kind.to_string();
        if filters.iter().all(|filter| name.contains(filter)) {
            let server = Server::find_or_start(kind, Setup::Default);
            let usual = measure(&server, 1).await;
            let large = measure(&server, 10).await;
            println!("{name:<36} {:>8} {:>8}", "usual", "10 times");
            for ((what, usual), (_, large)) in usual.into_iter().zip(large) {
                println!("{what:<36} {usual:>8.1} {large:>8.1} {:>6.1}x", large / usual);
            }
        }
    }
}

/// Stores, for each unit of `size`: 100,000 timers, 20 plugins with 1,000 schedules, 1,000,000 holds and 100,000
/// run records.
async fn populate(db: &Database, size: u64) {
    db.add_schema("hold-expiry").await;
    db.add_schema("daily-settlement").await;
    db.add_schema("auction-close").await;
    let host = Host::start(db, &[]).await;
    for plugin in ["hold-expiry", "auction-close"] {
        host.install(plugin).await;
        host.trigger(plugin, "sweep").pause(true).await;
    }
    for team in 0..20 * size {
        host.new_team(&format!("team-{team}")).await.install("daily-settlement").await;
    }
    host.kill().await;

    let [trigger, task, run] = ["trigger", "task", "run"].map(|table| db.own(table));
    for copy in 1..50 {
        let columns = "declared, cursor, edited_at, kind";
        let overrides = json!({"cron": format!("{copy} 3 1 6 *")});
        db.run(&format!(
            "INSERT INTO {trigger} (plugin_id, name, overrides, {columns})
             SELECT plugin_id, 'copy-{copy}', '{overrides}', {columns} FROM {trigger}
             WHERE kind = 'cron' AND name NOT LIKE 'copy-%'"
        ))
        .await;
    }
    let id = db.rows(&format!("SELECT id FROM {trigger} WHERE name = 'close-at'")).await.remove(0);
    let [now, later] = [0, 365].map(|days| (Utc::now() + TimeDelta::days(days)).timestamp_micros());
    let timers = format!("{task} (trigger_id, is_timer, state, key, scheduled_at, due_at)");
    let timer = format!("{id}, true, 'pending', CAST(i AS text), {later} + i, {later} + i");
    db.fill(&timers, 100_000 * size, &timer).await;
    let records = format!(
        "{run} (trigger_id, version_id, scheduled_at, due_at, started_at, ended_at,
         tasks, succeeded, outcome, keys, failures)"
    );
    let record = format!("{id}, 0, {now}, {now}, {now}, {now}, 1, 1, 'succeeded', '[\"' || i || '\"]', '[]'");
    db.fill(&records, 100_000 * size, &record).await;
    db.fill("seat", DUE, "i, 'HELD'").await;
    if db.is_shared() {
        db.run("ALTER TABLE hold DROP CONSTRAINT hold_seat_id_fkey").await;
    }
    db.fill("hold", 1_000_000 * size, &format!("{DUE} + i, 1, 'CONFIRMED', {}", db.time(Utc::now()))).await;
    db.settle().await;
}

async fn measure(server: &Server, size: u64) -> Vec<(&'static str, f64)> {
    let db = Database::create(server).await;
    populate(&db, size).await;
    let millis = |since: Instant| since.elapsed().as_secs_f64() * 1000.0;

    let began = Instant::now();
    let host = Host::start(&db, &["--keep-runs", "1000000"]).await;
    let timers = host.trigger("auction-close", "close-at");
    let expire = host.trigger("hold-expiry", "expire");
    let mut figures = vec![("start to listening, ms", millis(began))];
    timers.set_timer(0, Utc::now(), Value::Null).await;
    eventually(1, async || host.metric(&["tickhost_tasks_succeeded_total"]).await).await;
    figures.push(("start to the first task, ms", millis(began)));

    // The holds' due times span more than one survey.
    let first = Utc::now() + TimeDelta::seconds(4);
    let holds = (1..=DUE)
        .map(|id| format!("({id}, {id}, 'ACTIVE', {})", db.time(first + TimeDelta::milliseconds(70 * id as i64))));
    db.run(&format!("INSERT INTO hold VALUES {}", holds.format(", "))).await;
    tokio::time::sleep(Duration::from_secs(12)).await;
    let late = format!(
        "SELECT started_at - scheduled_at FROM {} WHERE succeeded > 0 AND version_id = 1 AND keys <> '[]' ORDER BY 1",
        db.own("run")
    );
    let late = db.rows(&late).await.iter().map(|micros| micros.parse::<f64>().unwrap() / 1000.0).collect_vec();
    assert_eq!(db.count("seat WHERE status = 'AVAILABLE'").await, DUE);
    figures.extend([("lateness p50, ms", late[late.len() / 2]), ("lateness p99, ms", late[late.len() * 99 / 100 - 1])]);

    let cost = async || (host.metric(&["tickhost_statements_total"]).await as f64, processor_millis(&host));
    let before = cost().await;
    tokio::time::sleep(IDLE).await;
    let after = cost().await;
    let minutes = IDLE.as_secs_f64() / 60.0;
    figures.push(("idle statements a minute", (after.0 - before.0 - 1.0) / minutes));
    figures.push(("idle processor ms a minute", (after.1 - before.1) / minutes));
    figures.push(("memory, MiB", host.memory_mib("VmRSS:").unwrap_or_default() as f64));

    for (what, path) in [
        ("list 20 teams, ms", "/v1/teams?limit=20".to_owned()),
        ("list a team's plugins, ms", "/v1/teams/team-0/plugins".to_owned()),
        ("list 100 tasks, ms", format!("{}/tasks", timers.path)),
        ("list dead tasks, ms", format!("{}/tasks?state=dead", timers.path)),
        ("find a task by key, ms", format!("{}/tasks?key=77777", timers.path)),
        ("list 100 runs, ms", format!("{}/runs", timers.path)),
        ("list failed runs, ms", format!("{}/runs?outcome=failed", timers.path)),
        ("console: overview, ms", "/".to_owned()),
        ("console: the timers' trigger, ms", timers.path["/v1".len()..].to_owned()),
        ("console: its failed runs, ms", format!("{}?outcome=failed", &timers.path["/v1".len()..])),
        ("console: find by key, ms", "/find?key=77777".to_owned()),
        ("metrics, ms", "/metrics".to_owned()),
        ("show the timers' trigger, ms", timers.path.clone()),
        ("show the holds' trigger, ms", expire.path.clone()),
    ] {
        let mut times = Vec::new();
        for _ in 0..9 {
            let began = Instant::now();
            host.send(reqwest::Method::GET, &path, "").await.expect(200);
            times.push(millis(began));
        }
        times.sort_by(f64::total_cmp);
        figures.push((what, times[4]));
    }
    host.kill().await;
    db.remove().await;
    figures
}

/// The processor time that the host has used, ended threads included. Linux counts it in hundredths of a second.
fn processor_millis(host: &Host) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/stat", host.pid())).unwrap_or_default();
    status.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() * 10.0
}
