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
    tracing_subscriber::registry().with(logs::layer(filter, format)).with(exporter.map(traces::Exporter::layer)).init();
}

/// The parent of a line of the log about a trigger. Spans have the level that no filter leaves out.
pub fn about(trigger: &Trigger) -> Span {
    tracing::error_span!("trigger", team = trigger.owner.team, plugin = trigger.owner.plugin, trigger = trigger.name)
}
