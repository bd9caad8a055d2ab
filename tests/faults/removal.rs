//! Removes a trigger while events for it arrive by HTTP and by SQL. Each accepted event is noted, and must run.

use std::time::{Duration, Instant};

use fastrand::Rng;
use reqwest::Method;
use serde_json::json;

use super::cluster::Cluster;
use crate::support::{Api, PATIENCE};

/// The most events that are sent by HTTP, and again by SQL. The senders then stop, so that the queue is empty at last.
const EVENTS: u64 = 20;

pub async fn under_load(cluster: &Cluster, host: &Api, mut random: Rng) {
    let first = u64::from(random.u32(..)) * EVENTS * 2;
    let name = format!("brief-{first}");
    let trigger = host.trigger("ledger", &name);
    let addition = json!({"name": name, "handler": "brief", "source": "queue"});
    insist(host, Method::POST, "/v1/teams/default/plugins/ledger/triggers", addition.to_string(), [201, 409]).await;

    let pause = |n: u64| tokio::time::sleep(Duration::from_millis(n * 7 % 60));
    let by_http = async {
        for n in first..first + EVENTS {
            match trigger.send(Method::POST, "/events", json!({ "n": n }).to_string()).await.status {
                202 => cluster.commit_once(&format!("INSERT INTO accepted VALUES ({n})")).await,
                404 => break,
                status => assert_eq!(status, 503),
            }
            pause(n).await;
        }
    };
    let by_sql = async {
        for n in first + EVENTS..first + EVENTS * 2 {
            let db = &cluster.db;
            let event = db.add_event("ledger", &name, json!({ "n": n }), None);
            let linger = if db.is_shared() { db.sleep(0.01) } else { String::new() };
            let sql = format!("INSERT INTO accepted VALUES ({n}); {event} {linger}");
            if let Err(error) = cluster.try_commit_once(&sql).await {
                assert!(error.to_string().contains("no active plugin"), "the application has got an error: {error}");
                break;
            }
            pause(n).await;
        }
    };
    let remove = async {
        pause(random.u64(..60)).await;
        insist(host, Method::DELETE, &trigger.path, String::new(), [200, 404]).await;
    };
    tokio::join!(by_http, by_sql, remove);
}

/// Sends a request until it is done, or an earlier attempt turns out to have been.
async fn insist(host: &Api, method: Method, path: &str, body: String, done: [u16; 2]) {
    let began = Instant::now();
    loop {
        let reply = host.send(method.clone(), path, body.clone()).await;
        if done.contains(&reply.status) {
            return;
        }
        assert!([409, 503].contains(&reply.status) && began.elapsed() < PATIENCE, "{}", reply.text);
        tokio::time::sleep(Duration::from_millis(2)).await;
    }
}
