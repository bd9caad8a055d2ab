//! The `report` import.

use std::collections::BTreeMap;

use super::Capabilities;
use crate::{
    bindings::wit::{report, report::Level},
    domain::{excerpt, plugin::settings},
    telemetry::metrics::MAX_COUNTERS,
};

const MAX_ERROR_BYTES: usize = 1000;

/// What a guest has logged and counted.
#[derive(Debug, Default)]
pub struct Report {
    pub log: String,
    /// The last line at the level `error`. Before a trap, it is usually the reason.
    pub last_error: Option<String>,
    /// Counts whose work has committed.
    pub committed: BTreeMap<String, u64>,
    counters: BTreeMap<String, u64>,
}

impl Report {
    /// Notes that the work of all counts so far has committed.
    pub fn commit(&mut self) {
        self.committed.clone_from(&self.counters);
    }

    /// Adds to a job's one counter.
    pub fn count_rows(&mut self, rows: u64) {
        *self.counters.entry("rows".into()).or_default() += rows;
    }
}

impl report::Host for Capabilities {
    async fn log(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        let max_bytes = self.session.as_ref().map_or(0, |session| session.limits().log_size.0);
        // The cut leaves room for a secret that starts in the kept part, however it is escaped, so that it is masked.
        let message = self.mask(excerpt(&message, max_bytes + 8 * settings::MAX_BYTES));
        let Report { log, last_error, .. } = &mut self.report;
        let label = match level {
            Level::Debug => "debug",
            Level::Info => "info",
            Level::Warn => "warn",
            Level::Error => "error",
        };
        if level == Level::Error {
            *last_error = Some(excerpt(&message, MAX_ERROR_BYTES));
        }
        if let Some(room) = max_bytes.checked_sub(log.len()) {
            log.extend([label, ": ", &excerpt(&message, room), "\n"]);
            if log.len() > max_bytes {
                log.push_str("The rest of the log is left out.\n");
            }
        }
        Ok(())
    }

    async fn count(&mut self, name: String, amount: u64) -> wasmtime::Result<()> {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
        wasmtime::ensure!(
            is_plain && (1..=64).contains(&name.len()),
            "a counter's name must be 1 to 64 letters, digits, `-` and `_`"
        );
        let counters = &mut self.report.counters;
        let total = counters.entry(name).or_default();
        *total = total.saturating_add(amount);
        wasmtime::ensure!(counters.len() <= MAX_COUNTERS, "a plugin may have {MAX_COUNTERS} counters");
        // A task that fails must not leave its counts in a commit that it shares.
        if let Some(session) = &mut self.session {
            session.note_write();
        }
        Ok(())
    }
}
