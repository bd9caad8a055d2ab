//! A plugin's query and a job's statement, each beside the same SQL with no host.

use std::time::Instant;

use chrono::Utc;
use itertools::Itertools;
use serde_json::json;

use crate::{
    plugins,
    support::{Database, Host, Kind, Server, Setup, host::Trigger, sql_jobs},
};

const ROUNDS: usize = 3;

pub async fn run(kind: Kind) {
    let server = Server::find_or_start(kind, Setup::Default);
    repair(&server, 1_000_000 * plugins::scale()).await;
    purge(&server, 2_000_000 * plugins::scale()).await;
}

async fn repair(server: &Server, posts: u64) {
    let db = Database::create(server).await;
    db.add_shop_tables().await;
    db.add_posts(posts).await;
    db.settle().await;
    let host = Host::start(&db, &[]).await;
    db.install_shop(&host).await;

    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        db.add_drift(posts).await;
        times[0].push(time_run(&host, &host.trigger("shop", "repair")).await);
        db.add_drift(posts).await;
        let began = Instant::now();
        let drifted = db.rows(sql_jobs::FIND_DRIFTED).await;
        let update = |(id, drift)| format!("UPDATE post SET score = score + {drift} WHERE id = {id}");
        db.try_transaction(&drifted.iter().filter_map(|row| row.split_once('|')).map(update).join(";")).await.unwrap();
        times[1].push(began.elapsed().as_secs_f64());
        assert_eq!(drifted.len() as u64, sql_jobs::DRIFTED);
    }
    assert!(db.rows(sql_jobs::FIND_DRIFTED).await.is_empty());
    report(&format!("{}: repair 20 of {posts}", db.kind), times);
    host.kill().await;
    db.remove().await;
}

async fn purge(server: &Server, old: u64) {
    let mut times = [Vec::new(), Vec::new()];
    for is_hosted in [true, false].into_iter().cycle().take(2 * ROUNDS) {
        let db = Database::create(server).await;
        db.add_webhooks(old, Utc::now()).await;
        db.settle().await;
        if is_hosted {
            let host = Host::start(&db, &["--sql-jobs"]).await;
            let job = host.add_job("purge", json!({"cron": "0 3 29 2 *", "until-done": true, "sql": db.purge()})).await;
            times[0].push(time_run(&host, &job).await);
            host.kill().await;
        } else {
            let sql = db.purge().replace(":scheduled_at", &db.time(Utc::now()));
            let began = Instant::now();
            while db.execute(&sql).await > 0 {}
            times[1].push(began.elapsed().as_secs_f64());
        }
        assert_eq!(db.count("webhook").await, 10);
        db.remove().await;
    }
    report(&format!("{}: purge {old}", server.kind()), times);
}

/// The seconds from asking for a run to its end.
async fn time_run(host: &Host, trigger: &Trigger) -> f64 {
    let succeeded = async || host.metric(&["tickhost_tasks_succeeded_total"]).await;
    let before = succeeded().await;
    let began = Utc::now();
    trigger.run_now().await;
    while succeeded().await == before {
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    }
    (plugins::time(trigger.runs().await.last().unwrap(), "ended-at") - began).as_seconds_f64()
}

fn report(what: &str, times: [Vec<f64>; 2]) {
    let [hosted, bare] = times.map(|rounds| rounds.into_iter().sorted_by(f64::total_cmp).nth(ROUNDS / 2).unwrap());
    println!("{what}: {hosted:.2} s, the same SQL {bare:.2} s: {:.2} times", hosted / bare);
}
