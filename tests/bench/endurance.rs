//! Long runs of the fault harness.

use std::time::{Duration, Instant};

use chrono::Utc;
use itertools::Itertools;

use crate::{
    harness::{
        Scenario,
        application::{Application, ROUND},
        check,
        cluster::Cluster,
        fault::{FLAGS, ON_A_SERVER, ON_SQLITE},
    },
    support::{Database, Kind, Server, Setup, dialect::iso, eventually},
};

const SOAK_RATE: u64 = 2000;

/// Injects so many faults, with a thousand tasks for each.
pub async fn faults(kind: Kind, faults: u64, seed: u64) {
    let menu = if kind == Kind::Sqlite { ON_SQLITE } else { ON_A_SERVER };
    let cluster = Cluster::on_own_server(kind, Setup::Default, FLAGS).await;
    let began = Instant::now();
    let tasks = faults * 1000;
    let findings = Scenario { seed, menu, faults, tasks }.run(&cluster).await;
    let check::Findings { effects, occurrences, messages, recoveries, .. } = findings;
    println!(
        "{kind}: {faults} faults over {tasks} tasks in {:.0?}: {effects} effects, \
         {occurrences} occurrences, {messages} messages, {recoveries} leases recovered",
        began.elapsed()
    );
    findings.assert_sound();
    println!("{kind}: 0 lost, 0 doubled, 0 early, 0 out of order");
}

/// Measures the time from stopping the host that has just taken a task to that task's effect, with default settings.
pub async fn recovery(kind: Kind) {
    let server = Server::find_or_start(kind, Setup::Default);
    for (signal, source) in ["KILL", "STOP"].into_iter().cartesian_product(["timer", "reminder"]) {
        let db = Database::create(&server).await;
        let cluster = Cluster::start(db.clone(), &[]).await;
        // The cue is the entry's kind, as the statement that writes it has that.
        let (add, [postgres_cue, mysql_cue]) = match source {
            "timer" => (db.set_timer("ledger", "k", &iso(Utc::now()), "{}"), ["\x05timer", "SELECT 'timer', "]),
            _ => ("INSERT INTO reminder VALUES (1, now())".into(), ["\x08reminder", "SELECT 'reminder', "]),
        };
        let mut places = futures_util::future::join_all(cluster.places.iter().map(|place| place.lock())).await;
        for other in &mut places[1..] {
            other.host.take().unwrap().kill().await;
        }
        let proxy = places[0].proxy.as_ref().unwrap();
        proxy.stall(if db.is_mysql() { mysql_cue } else { postgres_cue });
        db.run(&add).await;
        eventually(true, async || proxy.is_sprung()).await;
        places[0].host().signal(signal).await;
        let began = Instant::now();
        places[1].start().await;
        eventually(1, async || db.count(&format!("effect WHERE kind = '{source}'")).await).await;
        println!("SIG{signal} in the middle of a {source}'s write: done by another host after {:.1?}", began.elapsed());
    }
}

/// Gives three hosts with default settings steady work of every kind, and prints their memory and table sizes.
pub async fn soak(minutes: u64) {
    let cluster = Cluster::on_own_server(Kind::Postgres, Setup::Default, &[]).await;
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
