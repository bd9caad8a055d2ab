//! Logs and metrics.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    io::IsTerminal,
};

use parking_lot::Mutex;
use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};
use tracing_subscriber::EnvFilter;

use crate::domain::{id::PluginId, record::Record, trigger::Trigger};

/// The most counters that a plugin's guests may create.
pub const MAX_COUNTERS: usize = 32;

/// Sends logs to standard error, filtered by `TICKHOST_LOG` or else by `default`.
pub fn init_logs(default: &str) {
    let filter = EnvFilter::try_from_env("TICKHOST_LOG").unwrap_or_else(|_| EnvFilter::new(default));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        // It would panic where the log is on a disk that is full.
        .log_internal_errors(false)
        .init();
}

/// Every label's value is a plain name, so none needs escaping.
type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    pub statements: Counter,
    pub compilations: Counter,
    runs: Family<Labels, Counter>,
    succeeded: Family<Labels, Counter>,
    lateness: Family<Labels, Histogram, fn() -> Histogram>,
    guest: Family<Labels, Counter>,
    guest_names: Mutex<HashMap<PluginId, HashSet<String>>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("tickhost"),
            statements: Counter::default(),
            compilations: Counter::default(),
            runs: Family::default(),
            succeeded: Family::default(),
            lateness: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 4.0, 10))),
            guest: Family::default(),
            guest_names: Mutex::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("statements", "Statements sent to the database", metrics.statements.clone());
        registry.register("compilations", "Components compiled", metrics.compilations.clone());
        registry.register("runs", "Runs, by outcome", metrics.runs.clone());
        registry.register("tasks_succeeded", "Tasks whose effects have committed", metrics.succeeded.clone());
        registry.register(
            "lateness_seconds",
            "From the earliest due time of a run's tasks to its start",
            metrics.lateness.clone(),
        );
        registry.register("guest", "What committed runs have counted", metrics.guest.clone());
        metrics
    }
}

impl Metrics {
    pub fn observe_run(&self, trigger: &Trigger, record: &Record) {
        self.runs.get_or_create(&labels(trigger, [("outcome", record.outcome.into())])).inc();
        let labels = labels(trigger, []);
        self.succeeded.get_or_create(&labels).inc_by(record.succeeded);
        self.lateness
            .get_or_create(&labels)
            .observe((record.started_at - record.scheduled_at).as_seconds_f64().max(0.0));
    }

    pub fn observe_counters(&self, trigger: &Trigger, counters: &BTreeMap<String, u64>) {
        for (name, &amount) in counters {
            let mut names = self.guest_names.lock();
            let names = names.entry(trigger.owner.plugin_id).or_default();
            if names.len() < MAX_COUNTERS || names.contains(name) {
                names.insert(name.clone());
                self.guest.get_or_create(&labels(trigger, [("name", name)])).inc_by(amount);
            }
        }
    }

    /// The OpenMetrics text.
    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("writing to a string");
        text
    }
}

fn labels<const N: usize>(trigger: &Trigger, more: [(&'static str, &str); N]) -> Labels {
    let own = [("team", trigger.owner.team.as_str()), ("plugin", &trigger.owner.plugin), ("trigger", &trigger.name)];
    own.into_iter().chain(more).map(|(label, value)| (label, value.to_owned())).collect()
}
