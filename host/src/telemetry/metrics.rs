//! Metrics for Prometheus. A trigger has a fixed number of series, which are removed with the trigger.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Debug,
};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{
        TypedMetric,
        counter::{ConstCounter, Counter},
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use strum::VariantArray;

use crate::domain::{
    id::TriggerId,
    task::{
        State,
        record::{Outcome, Record},
    },
    trigger::{
        Trigger,
        health::{Health, TroubleKind},
    },
};

/// The most names that a trigger's guests may count under.
pub const MAX_COUNTERS: usize = 32;

/// The labels of a series. Every value is a plain name, so none needs escaping.
type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Metrics {
    pub statements: Counter,
    pub compilations: Counter,
    triggers: Mutex<HashMap<TriggerId, Counts>>,
}

/// What this host has seen of one trigger.
#[derive(Clone)]
struct Counts {
    labels: Labels,
    runs: BTreeMap<Outcome, u64>,
    succeeded: u64,
    failed: u64,
    lost_leases: u64,
    refused_signatures: u64,
    guest: BTreeMap<String, u64>,
    lateness: Histogram,
    duration: Histogram,
}

impl Metrics {
    fn count(&self, trigger: &Trigger, add: impl FnOnce(&mut Counts)) {
        let mut triggers = self.triggers.lock();
        let counts = triggers.entry(trigger.id).or_insert_with(|| Counts::new(trigger));
        add(counts);
    }

    pub fn observe_run(&self, trigger: &Trigger, record: &Record) {
        self.count(trigger, |counts| {
            counts.add(record);
            counts.lateness.observe(record.lateness().as_seconds_f64());
            counts.duration.observe((record.ended_at - record.started_at).as_seconds_f64());
        });
    }

    /// Counts a lease that has run out. Only the host that puts its tasks back does so.
    pub fn observe_lost_lease(&self, trigger: &Trigger, record: &Record) {
        self.count(trigger, |counts| {
            counts.add(record);
            counts.lost_leases += 1;
        });
    }

    pub fn observe_refused_signature(&self, queue: &Trigger) {
        self.count(queue, |counts| counts.refused_signatures += 1);
    }

    pub fn observe_counters(&self, trigger: &Trigger, counters: &BTreeMap<String, u64>) {
        self.count(trigger, |Counts { guest, .. }| {
            for (name, &amount) in counters {
                if guest.len() < MAX_COUNTERS || guest.contains_key(name) {
                    let total = guest.entry(name.clone()).or_default();
                    *total = total.saturating_add(amount);
                }
            }
        });
    }

    pub fn retain(&self, is_in_use: impl Fn(&TriggerId) -> bool) {
        self.triggers.lock().retain(|id, _| is_in_use(id));
    }

    /// The OpenMetrics text of this host's counts, and of what the database says of these triggers.
    pub fn render(&self, stored: &[(Trigger, Health)]) -> String {
        let mut registry = Registry::with_prefix("tickhost");
        registry.register("statements", "Statements sent to the database", self.statements.clone());
        registry.register("compilations", "Components compiled", self.compilations.clone());
        // Every trigger is listed before its first run: Prometheus sees no increase in a counter that starts
        // above zero.
        let mut counts = self.triggers.lock().clone();
        for (trigger, _) in stored {
            counts.entry(trigger.id).or_insert_with(|| Counts::new(trigger));
        }
        register_counts(&mut registry, &Vec::from_iter(counts.into_values()));
        register_gauges(&mut registry, stored);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).expect("writing to a string");
        text
    }
}

impl Counts {
    fn new(trigger: &Trigger) -> Self {
        use Outcome::{Dead, Failed, Repeated, Retrying, Succeeded};
        let seconds = || Histogram::new(exponential_buckets(0.001, 4.0, 12));
        Self {
            labels: labels(trigger),
            runs: [Succeeded, Repeated, Retrying, Failed, Dead].map(|outcome| (outcome, 0)).into(),
            succeeded: 0,
            failed: 0,
            lost_leases: 0,
            refused_signatures: 0,
            guest: BTreeMap::new(),
            lateness: seconds(),
            duration: seconds(),
        }
    }

    fn add(&mut self, record: &Record) {
        *self.runs.entry(record.outcome).or_default() += 1;
        self.succeeded += record.succeeded;
        self.failed += record.failures.len() as u64;
    }
}

fn register_counts(registry: &mut Registry, all: &[Counts]) {
    let counters = |count: fn(&Counts) -> u64| {
        all.iter().map(move |counts| (counts.labels.clone(), ConstCounter::new(count(counts))))
    };
    let succeeded = counters(|counts| counts.succeeded);
    register(registry, "tasks_succeeded", "Tasks whose effects have committed", succeeded);
    let failed = counters(|counts| counts.failed);
    register(registry, "attempts_failed", "Attempts of tasks that failed or snoozed", failed);
    let lost_leases = counters(|counts| counts.lost_leases);
    register(registry, "lost_leases", "Leases that ran out, and whose tasks this host put back", lost_leases);
    let refused = counters(|counts| counts.refused_signatures);
    register(registry, "signatures_refused", "Requests to a queue whose signature was wrong or stale", refused);

    let runs = all.iter().flat_map(|counts| {
        counts.runs.iter().map(|(&outcome, &runs)| {
            let labels = with(&counts.labels, "outcome", outcome.into());
            (labels, ConstCounter::new(runs))
        })
    });
    register(registry, "runs", "Runs, by outcome", runs);
    let guest = all.iter().flat_map(|counts| {
        counts.guest.iter().map(|(name, &total)| {
            let labels = with(&counts.labels, "name", name);
            (labels, ConstCounter::new(total))
        })
    });
    register(registry, "guest", "What committed runs have counted", guest);

    let histograms = |times: fn(&Counts) -> &Histogram| {
        let with_runs = all.iter().filter(|counts| counts.runs.values().any(|&runs| runs > 0));
        with_runs.map(move |counts| (counts.labels.clone(), times(counts).clone()))
    };
    let lateness = histograms(|counts| &counts.lateness);
    register(registry, "lateness_seconds", "From when a run's first task was due to its start", lateness);
    let duration = histograms(|counts| &counts.duration);
    register(registry, "duration_seconds", "From a run's start to its end", duration);
}

fn register_gauges(registry: &mut Registry, all: &[(Trigger, Health)]) {
    let gauges = |level: fn(&Trigger, &Health) -> Option<f64>| {
        all.iter().filter_map(move |(trigger, health)| {
            let value = level(trigger, health)?;
            Some((labels(trigger), ConstGauge::new(value)))
        })
    };
    let backlog = gauges(|_, health| Some(health.outstanding() as f64));
    register(registry, "backlog", "Tasks that have yet to end, and a deadline's due rows", backlog);
    let age = gauges(|_, health| Some(health.backlog_age_seconds));
    register(registry, "backlog_age_seconds", "How long ago the earliest of those was scheduled", age);
    let dead = gauges(|_, health| Some(*health.tasks.get(&State::Dead).unwrap_or(&0) as f64));
    register(registry, "dead_tasks", "Tasks that are out of attempts", dead);
    let success = gauges(|_, health| Some(health.last_success?.timestamp() as f64));
    register(registry, "last_success_timestamp_seconds", "When a run last ended with no failure", success);
    let paused = gauges(|trigger, _| Some(trigger.policy().paused.into()));
    register(registry, "paused", "1 while it is paused", paused);

    let troubles = itertools::iproduct!(all, TroubleKind::VARIANTS).map(|((trigger, health), &kind)| {
        let has_it = health.troubles.iter().any(|trouble| trouble.kind == kind);
        (with(&labels(trigger), "kind", kind.into()), ConstGauge::new(i64::from(has_it)))
    });
    register(registry, "trouble", "1 while it has this kind of trouble", troubles);
}

fn labels(Trigger { owner, name, .. }: &Trigger) -> Labels {
    vec![("team", owner.team.clone()), ("plugin", owner.plugin.clone()), ("trigger", name.clone())]
}

/// A copy of `labels` with one more label.
fn with(labels: &Labels, name: &'static str, value: &str) -> Labels {
    [labels.as_slice(), &[(name, value.to_owned())]].concat()
}

trait Metric: EncodeMetric + TypedMetric + Debug + Send + Sync + 'static {}
impl<M: EncodeMetric + TypedMetric + Debug + Send + Sync + 'static> Metric for M {}

/// The series of one name, at the moment of a scrape.
#[derive(Debug)]
struct Family<M> {
    name: &'static str,
    help: &'static str,
    series: Vec<(Labels, M)>,
}

fn register<M: Metric>(
    registry: &mut Registry,
    name: &'static str,
    help: &'static str,
    series: impl Iterator<Item = (Labels, M)>,
) {
    registry.register_collector(Box::new(Family { name, help, series: series.collect() }));
}

impl<M: Metric> Collector for Family<M> {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let mut family = encoder.encode_descriptor(self.name, self.help, None, M::TYPE)?;
        self.series.iter().try_for_each(|(labels, metric)| metric.encode(family.encode_family(labels)?))
    }
}
