//! Waits until the hosts are done, and compares the ledger with what the application has sent.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use itertools::Itertools;
use serde_json::Value;

use super::{
    application::{self, KEYS, ROUND, STEPS},
    cluster::Cluster,
};
use crate::support::PATIENCE;

/// A kind of task, and its number. An occurrence's is its time in microseconds.
type Entry = (String, u64);

#[derive(Debug, Default)]
pub struct Findings {
    pub effects: usize,
    pub occurrences: usize,
    pub messages: usize,
    /// Leases that ran out and were recovered, as far as the records still tell.
    pub recoveries: u64,
    /// Each broken promise, with the tasks for which it was broken.
    pub broken: HashMap<&'static str, Vec<Entry>>,
}

impl Findings {
    fn note(&mut self, promise: &'static str, (kind, n): (&str, u64)) {
        self.broken.entry(promise).or_default().push((kind.to_owned(), n));
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        let mut broken =
            self.broken.iter().map(|(how, tasks)| format!("{} {how}, such as {:?}", tasks.len(), tasks[0]));
        assert!(self.broken.is_empty(), "{}", broken.join("; "));
    }
}

pub async fn run(cluster: &Cluster, rounds: u64) -> Findings {
    let until = chrono::Utc::now().timestamp_micros() as u64;
    await_rest(cluster, until).await;

    let mut findings = Findings::default();
    let ledger = cluster.insist("SELECT kind, n, at_ms - due_ms FROM effect ORDER BY id").await;
    let mut counts = HashMap::<_, u32>::new();
    let mut last_of_key = HashMap::new();
    for (kind, n, late) in ledger.iter().map(|row| row.split('|').collect_tuple().unwrap()) {
        let entry = (kind, n.parse::<u64>().unwrap());
        *counts.entry(entry).or_default() += 1;
        if late.starts_with('-') {
            findings.note("early", entry);
        }
        if kind == "ordered" {
            let previous = last_of_key.insert(entry.1 % KEYS, entry.1);
            if previous > Some(entry.1) {
                findings.note("out of order", entry);
            }
        }
    }
    let tallies = cluster.insist("SELECT n, total FROM tally WHERE total > 0").await;
    for (n, total) in tallies.iter().map(|row| row.split_once('|').unwrap()) {
        counts.insert(("tally", n.parse().unwrap()), total.parse().unwrap());
    }
    findings.effects = counts.values().sum::<u32>() as usize;

    // A failure on record stands in for an effect, and there must be just one of the two.
    let failures = failures(cluster).await;
    let mut expected = Vec::new();
    for n in 0..rounds * ROUND {
        expected.push((application::kind(n), n));
        if application::then(n) == Some("follow-up") {
            expected.push(("follow-up", n));
        }
        if application::then(n) == Some("steps") {
            expected.extend((0..STEPS).map(|step| ("step", n * STEPS + step)));
        }
        if application::then(n) == Some("fail-for-good") && counts.contains_key(&(application::kind(n), n)) {
            findings.note("committed though failed", (application::kind(n), n));
        }
    }
    for (kind, table) in [("draft", "ran_before_move"), ("brief", "accepted")] {
        let numbers = cluster.insist(&format!("SELECT n FROM {table}")).await;
        expected.extend(numbers.iter().map(|n| (kind, n.parse().unwrap())));
    }
    for (kind, n) in &failures {
        *counts.entry((kind, *n)).or_default() += 1;
        if kind != "rate" && application::then(*n) != Some("fail-for-good") {
            findings.note("failed unasked", (kind, *n));
        }
    }
    for (schedule, step) in [("cron", 1_000_000), ("rate", 250_000)] {
        let first = counts.keys().filter(|(kind, _)| *kind == schedule).map(|&(_, at)| at).min().unwrap_or(until);
        if first > cluster.installed_at + step as u64 {
            findings.note("lost", (schedule, cluster.installed_at));
        }
        counts.retain(|&(kind, at), _| kind != schedule || at <= until);
        findings.occurrences += (first..=until).step_by(step).count();
        expected.extend((first..=until).step_by(step).map(|at| (schedule, at)));
    }
    for entry in expected {
        match counts.remove(&entry) {
            None => findings.note("lost", entry),
            Some(1) => {}
            Some(_) => findings.note("doubled", entry),
        }
    }
    // An event whose request got 503 may have been stored all the same.
    counts.retain(|&(kind, _), count| kind != "brief" || *count > 1);
    counts.into_keys().for_each(|entry| findings.note("never sent", entry));

    check_messages(cluster, rounds, &mut findings);
    findings.recoveries =
        cluster.db.count(&format!("{} WHERE reason LIKE 'the lease ran out%'", cluster.db.own("run"))).await;
    findings
}

/// Waits until the hosts have done all work up to `until`. If they stop making progress, what is left shows as lost.
async fn await_rest(cluster: &Cluster, until: u64) {
    let [task, trigger] = ["task", "trigger"].map(|table| cluster.db.own(table));
    let work = format!(
        "SELECT (SELECT count(*) FROM {task} task JOIN {trigger} t ON t.id = trigger_id
                 WHERE state <> 'spent' AND (kind NOT IN ('cron', 'fixed-rate') OR scheduled_at <= {until}))
              + (SELECT count(*) FROM {trigger} t WHERE kind IN ('cron', 'fixed-rate') AND t.cursor <= {until})
              + (SELECT count(*)
                 FROM (SELECT n FROM reminder EXCEPT SELECT n FROM effect WHERE kind = 'reminder') AS due)"
    );
    let mut least = u64::MAX;
    let mut progressed = Instant::now();
    while least > 0 && progressed.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let left = cluster.insist(&work).await[0].parse().unwrap();
        if left < least {
            least = left;
            progressed = Instant::now();
        }
    }
}

/// The tasks that have ended as failed: those that were told to, and fixed-rate ticks whose host died.
async fn failures(cluster: &Cluster) -> Vec<Entry> {
    let [run, trigger] = ["run", "trigger"].map(|table| cluster.db.own(table));
    let records = format!(
        "SELECT name, scheduled_at, failures FROM {run} JOIN {trigger} t ON t.id = trigger_id
         WHERE failures LIKE '%\"failed\"%'"
    );
    let mut entries = Vec::new();
    for record in cluster.insist(&records).await {
        let (kind, at, failures) = record.splitn(3, '|').collect_tuple().unwrap();
        let failures: Vec<Value> = serde_json::from_str(failures).unwrap();
        for failure in failures.iter().filter(|failure| failure["outcome"] == "failed") {
            let job: Value = serde_json::from_str(failure["payload"].as_str().unwrap()).unwrap();
            entries.push((kind.to_owned(), job["n"].as_u64().unwrap_or_else(|| at.parse().unwrap())));
        }
    }
    entries
}

/// Checks that each message has arrived. A message may arrive again, but only under the same key.
fn check_messages(cluster: &Cluster, rounds: u64, findings: &mut Findings) {
    let mut keys = HashMap::<u64, HashSet<String>>::new();
    for seen in cluster.receiver.seen() {
        keys.entry(seen.body.parse().unwrap()).or_default().insert(seen.header("idempotency-key").to_owned());
    }
    findings.messages = keys.len();
    for n in (0..rounds * ROUND).filter(|&n| application::then(n) == Some("message")) {
        match keys.remove(&n).map(|keys| keys.len()) {
            None => findings.note("lost", ("message", n)),
            Some(1) => {}
            Some(_) => findings.note("doubled", ("message", n)),
        }
    }
    keys.into_keys().for_each(|n| findings.note("never sent", ("message", n)));
}
