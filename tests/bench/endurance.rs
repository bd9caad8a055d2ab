//! Long runs of the fault harness.

use std::time::{Duration, Instant};

use itertools::Itertools;

use crate::{
    harness::{
        Scenario,
        application::{Application, ROUND},
        check,
        cluster::Cluster,
        fault::{FLAGS, ON_POSTGRES, ON_SQLITE},
    },
    support::eventually,
};

const SOAK_RATE: u64 = 2000;

/// Injects `faults` faults on PostgreSQL and a tenth as many on SQLite, with a thousand tasks for each fault.
pub async fn faults(faults: u64, seed: u64) {
    for (name, menu, faults) in [("postgres", ON_POSTGRES, faults), ("sqlite", ON_SQLITE, faults / 10)] {
        let cluster =
            if name == "sqlite" { Cluster::on_sqlite(FLAGS).await } else { Cluster::on_postgres(&[], FLAGS).await };
        let began = Instant::now();
        let tasks = faults * 1000;
        let findings = Scenario { seed, menu, faults, tasks }.run(&cluster).await;
        let check::Findings { effects, occurrences, messages, recoveries, .. } = findings;
        println!(
            "{name}: {faults} faults over {tasks} tasks in {:.0?}: {effects} effects, \
             {occurrences} occurrences, {messages} messages, {recoveries} leases recovered",
            began.elapsed()
        );
        findings.assert_sound();
        println!("{name}: 0 lost, 0 doubled, 0 early, 0 out of order");
    }
}

/// Measures the time from stopping the host that has just taken a task to that task's effect, with default settings.
pub async fn recovery() {
    let timer = r#"INSERT INTO tickhost.timer (plugin, trigger, key, at, payload)
                   VALUES ('ledger', 'timer', 'k', now(), '{}')"#;
    let tasks = [("timer", "\x05timer", timer), ("reminder", "\x08reminder", "INSERT INTO reminder VALUES (1, now())")];
    for (signal, (kind, cue, add)) in ["KILL", "STOP"].into_iter().cartesian_product(tasks) {
        let cluster = Cluster::on_postgres(&[], &[]).await;
        let mut places = futures_util::future::join_all(cluster.places.iter().map(|place| place.lock())).await;
        for other in &mut places[1..] {
            other.host.take().unwrap().kill().await;
        }
        let proxy = places[0].proxy.as_ref().unwrap();
        proxy.stall(cue);
        cluster.db.run(add).await;
        eventually(true, async || proxy.is_sprung()).await;
        places[0].host().signal(signal).await;
        let began = Instant::now();
        places[1].start().await;
        eventually(1, async || cluster.db.count(&format!("effect WHERE kind = '{kind}'")).await).await;
        println!("SIG{signal} in the middle of a {kind}'s write: done by another host after {:.1?}", began.elapsed());
    }
}

/// Gives three hosts with default settings steady work of every kind, and prints their memory and table sizes.
pub async fn soak(minutes: u64) {
    let cluster = Cluster::on_postgres(&[], &[]).await;
    let application = Application { cluster: &cluster, repeats_requests: false };
    let per_minute = SOAK_RATE * 60 / ROUND;
    let mut pace = tokio::time::interval(Duration::from_secs(60) / per_minute as u32);
    let began = Instant::now();
    for minute in 1..=minutes {
        for round in (minute - 1) * per_minute..minute * per_minute {
            pace.tick().await;
            application.send(round).await;
        }
        // A row that still matches is remembered for as long as the application keeps it.
        let delivered = "SELECT n FROM effect WHERE kind = 'reminder' AND id > (SELECT max(id) - 500000 FROM effect)";
        cluster.db.run(&format!("DELETE FROM reminder WHERE n IN ({delivered})")).await;

        let sizes = "SELECT relname || ' ' || round(pg_total_relation_size(oid) / 1048576.0, 1) FROM pg_class
                     WHERE relnamespace = 'tickhost'::regnamespace
                     AND relname IN ('task', 'lease', 'run', 'idempotency') ORDER BY 1";
        let memory =
            cluster.places.iter().filter_map(|place| place.try_lock().ok()?.host().memory_mib("VmRSS:")).join(", ");
        println!(
            "{:>5.0?}  hosts {memory} MiB  tables {} MiB",
            began.elapsed(),
            cluster.db.rows(sizes).await.join(", ")
        );
    }
    let findings = check::run(&cluster, minutes * per_minute).await;
    findings.assert_sound();
    println!("{} effects: 0 lost, 0 doubled, 0 early, 0 out of order", findings.effects);
}
