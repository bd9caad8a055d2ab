//! Jobs: triggers of the host's own plugin, whose handler is one SQL statement.

use serde::{Deserialize, Serialize};

use super::{Declaration, Delivery, Source, settings::Settings};
use crate::domain::{Invalid, require, time::Period};

/// The name of every job's handler. No trigger can have it.
const HANDLER: &str = "(job)";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub sql: String,
    /// The statement is repeated, with a commit each time, until it finds no row.
    pub until_done: bool,
    pub no_transaction: bool,
    /// How long the statement may take, in place of the limit on a run's transaction.
    pub time_limit: Option<Period>,
}

impl Job {
    pub fn declaration(self, source: Source) -> Declaration {
        let settings = Settings::default();
        Declaration {
            name: HANDLER.into(),
            source,
            delivery: Delivery::Each,
            calls_http: false,
            settings,
            job: Some(self),
        }
    }

    /// Whether a task commits something before its run ends, so that no other can share that run.
    pub fn commits_early(&self) -> bool {
        self.until_done || self.no_transaction
    }

    pub fn validate(&self, source: &Source) -> Result<(), Invalid> {
        require!(
            source.deadline().is_none() || !self.commits_early(),
            "a deadline's row is locked for one transaction, so its job takes no `until-done` or `no-transaction`"
        );
        require!(
            self.time_limit.is_none_or(|limit| (Period::millis(1)..=Period::seconds(3600)).contains(&limit)),
            "`time-limit` must be from 1ms to 1h"
        );
        Ok(())
    }
}
