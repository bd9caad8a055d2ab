//! What the unit tests of the worker and the scheduler share.

use std::sync::Arc;

use chrono::TimeDelta;

use super::RunFeedback;
use crate::domain::{
    id::{PluginId, TeamId, TriggerId, VersionId},
    time::Timestamp,
    trigger::{Declaration, Delivery, Owner, Source, Trigger, settings::Settings},
};

/// The time so many milliseconds after the epoch.
pub fn at(millis: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + TimeDelta::milliseconds(millis)
}

/// The feedback of a run whose one task has succeeded.
pub fn succeeded() -> RunFeedback {
    RunFeedback { offered: 1, reached: 1, succeeded: true, wasted: None, waits_for_table: false }
}

/// The feedback of a run whose guest has trapped after so many milliseconds.
pub fn trapped_after(millis: i64) -> RunFeedback {
    RunFeedback { succeeded: false, wasted: Some(TimeDelta::milliseconds(millis)), ..succeeded() }
}

/// Starts on a timer of team 1, at revision 1, in a plugin of its own.
pub fn trigger(id: i64) -> TriggerBuilder {
    let name = format!("trigger-{id}");
    let owner = Owner {
        team_id: TeamId(1),
        team: "team".into(),
        plugin_id: PluginId(id),
        plugin: "plugin".into(),
        version: VersionId(1),
        revision: 1,
        disabled: false,
    };
    let declared = Declaration {
        job: None,
        name: name.clone(),
        source: Source::Timer,
        delivery: Delivery::Each,
        calls_http: false,
        settings: Settings::default(),
    };
    TriggerBuilder(Trigger {
        id: TriggerId(id),
        revision: 1,
        owner,
        name,
        declared,
        overrides: Settings::default(),
        retired: false,
        old_rows: None,
    })
}

pub struct TriggerBuilder(Trigger);

impl TriggerBuilder {
    pub fn team(mut self, id: i64) -> Self {
        self.0.owner.team_id = TeamId(id);
        self
    }

    pub fn plugin(mut self, id: i64) -> Self {
        self.0.owner.plugin_id = PluginId(id);
        self
    }

    pub fn revision(mut self, revision: i64) -> Self {
        self.0.revision = revision;
        self
    }

    pub fn source(mut self, source: Source) -> Self {
        self.0.declared.source = source;
        self
    }

    pub fn concurrency(mut self, runs: u32) -> Self {
        self.0.overrides.concurrency = Some(runs);
        self
    }

    pub fn paused(mut self) -> Self {
        self.0.overrides.paused = Some(true);
        self
    }

    pub fn build(self) -> Arc<Trigger> {
        Arc::new(self.0)
    }
}
