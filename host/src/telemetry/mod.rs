//! Logs, metrics and traces.

mod logs;
pub mod metrics;
pub mod traces;

use tracing::Span;
use tracing_subscriber::prelude::*;

pub use self::metrics::Metrics;
use crate::{config::LogFormat, domain::trigger::Trigger};

/// Starts the log, with its default filter, and any export of traces.
pub fn start(filter: &str, format: LogFormat, exporter: Option<&traces::Exporter>) {
    let log = logs::layer(filter, format);
    let export = exporter.map(traces::Exporter::layer);
    tracing_subscriber::registry().with(log).with(export).init();
}

/// The parent span for log lines about a trigger. Spans have the error level, which no filter leaves out.
pub fn about(trigger: &Trigger) -> Span {
    tracing::error_span!("trigger", team = trigger.owner.team, plugin = trigger.owner.plugin, trigger = trigger.name)
}
