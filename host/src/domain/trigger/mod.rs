//! Triggers: where a handler's tasks come from.

pub mod chosen_source;
pub mod health;
pub mod job;
pub mod rate;
pub mod settings;
pub mod timing;

use serde::{Deserialize, Serialize};

use self::{
    chosen_source::Rows,
    job::Job,
    settings::{Policy, Settings},
    timing::Timing,
};
use super::{
    Invalid, check_name,
    data::filter::Filter,
    id::{PluginId, TeamId, TriggerId, VersionId},
    require,
    schedule::Schedule,
    task::event::{Pointers, check_pointer},
};

/// The name of the host's own plugin, which sends notices and has the jobs. No upload can have it.
pub const BUILT_IN_PLUGIN: &str = "tickhost";

/// A trigger as its plugin declares it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    /// The name of the trigger, and of its handler.
    pub name: String,
    pub source: Source,
    pub delivery: Delivery,
    pub calls_http: bool,
    pub settings: Settings,
    /// What the host runs in place of a plugin's handler, if the trigger is a job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<Job>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    Cron,
    FixedRate,
    FixedDelay,
    Deadline(Deadline),
    Timer,
    Queue(Pointers),
    /// The trigger's tasks are messages, and the host is their handler.
    Outbox,
    /// The trigger has no tasks. An admin adds triggers for its handler, and chooses their sources.
    Open,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Deadline {
    pub table: String,
    /// If `table` is a view or a query: the table that has one row for each of its keys.
    pub base: Option<String>,
    pub column: String,
    pub filter: Filter,
    pub columns: Vec<String>,
    /// What an admin said, if an admin chose the table and so the manifest does not declare it.
    pub chosen: Option<Box<Rows>>,
}

impl Deadline {
    pub fn locked_table(&self) -> &String {
        self.base.as_ref().unwrap_or(&self.table)
    }
}

/// Whether a handler is written for one task or for many.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Delivery {
    Each,
    Batch,
}

impl Source {
    pub fn is_schedule(&self) -> bool {
        matches!(self, Self::Cron | Self::FixedRate | Self::FixedDelay)
    }

    /// Whether the next tick is a failed one's retry.
    pub fn is_ticking(&self) -> bool {
        matches!(self, Self::FixedRate | Self::FixedDelay)
    }

    pub fn is_ordered(&self) -> bool {
        matches!(self, Self::Queue(_) | Self::Outbox)
    }

    pub fn deadline(&self) -> Option<&Deadline> {
        if let Self::Deadline(deadline) = self { Some(deadline) } else { None }
    }

    pub fn is_same_kind(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl Declaration {
    pub fn validate(&self) -> Result<(), Invalid> {
        check_name(&self.name)?;
        if let Source::Queue(Pointers { order_key, id }) = &self.source {
            order_key.iter().chain(id).try_for_each(|pointer| check_pointer(pointer))?;
        }
        self.check(&self.settings)
    }

    /// Whether each task has a run of its own, so that no neighbour's failure repeats what cannot be rolled back.
    pub fn never_shares(&self) -> bool {
        self.calls_http && self.delivery == Delivery::Each || self.job.as_ref().is_some_and(Job::commits_early)
    }

    fn check(&self, settings: &Settings) -> Result<(), Invalid> {
        require!(
            !self.never_shares() || settings.batch.is_none(),
            "`batch` does not apply: its handler calls HTTP for each task, or commits before its run ends"
        );
        self.job.iter().try_for_each(|job| job.validate(&self.source))?;
        settings.validate(&self.source)
    }
}

/// A trigger as it is installed.
#[derive(Debug, Clone)]
pub struct Trigger {
    pub id: TriggerId,
    /// The revision rises with each upload and edit, so that a host notices that its copy is out of date.
    pub revision: i64,
    pub owner: Owner,
    pub name: String,
    pub declared: Declaration,
    pub overrides: Settings,
    /// The active version no longer declares the trigger. Its tasks are kept.
    pub retired: bool,
    /// The host has paused this deadline, because so many of its rows were long overdue.
    pub old_rows: Option<u64>,
}

/// The plugin that a trigger belongs to.
#[derive(Debug, Clone)]
pub struct Owner {
    pub team_id: TeamId,
    pub team: String,
    pub plugin_id: PluginId,
    pub plugin: String,
    pub version: VersionId,
    /// The revision rises when the plugin's settings, grants or added triggers change.
    pub revision: i64,
    /// All of the plugin's triggers count as paused.
    pub disabled: bool,
}

impl Owner {
    /// Whether the plugin is the host's own, which has no code.
    pub fn is_built_in(&self) -> bool {
        self.plugin == BUILT_IN_PLUGIN
    }
}

impl Trigger {
    pub fn source(&self) -> &Source {
        &self.declared.source
    }

    pub fn job(&self) -> Option<&Job> {
        self.declared.job.as_ref()
    }

    pub fn settings(&self) -> Settings {
        let mut settings = self.overrides.over(&self.declared.settings);
        if self.owner.disabled {
            settings.paused = Some(true);
        }
        settings
    }

    pub fn policy(&self) -> Policy {
        self.settings().policy(&self.declared)
    }

    pub fn schedule(&self) -> Option<Schedule> {
        // Only valid settings are stored.
        Schedule::new(self.source(), &self.settings()).ok().flatten()
    }

    /// How the tasks' stored times become due times. Only a deadline's differ.
    pub fn timing(&self) -> Timing {
        if let Source::Deadline(_) = self.source() { Timing::new(&self.settings()) } else { Timing::default() }
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        self.declared.check(&self.settings())
    }

    /// Whether an admin added the trigger, for the handler of one that the plugin declares.
    pub fn is_added(&self) -> bool {
        self.name != self.declared.name
    }

    /// Whether an admin has added the trigger or overridden a setting. A pause for old rows is the host's doing.
    pub fn is_set_up_by_admin(&self) -> bool {
        let set_by_host = Settings { paused: self.old_rows.map(|_| true), ..Settings::default() };
        self.is_added() || self.overrides != set_by_host
    }

    /// Whether tasks that share a key must run one after another.
    pub fn is_ordered(&self) -> bool {
        self.source().is_ordered()
    }

    /// The trigger as if the plugin had declared it, under its own name and with its overrides.
    pub fn as_declared(&self) -> Declaration {
        Declaration { name: self.name.clone(), settings: self.settings(), ..self.declared.clone() }
    }

    /// Takes over what a new version declares, but not in place of a source that an admin chose.
    pub fn redeclare(&mut self, declared: &Declaration) {
        let source = if declared.source == Source::Open { self.source().clone() } else { declared.source.clone() };
        self.declared = Declaration { source, ..declared.clone() };
    }
}

impl std::fmt::Display for Trigger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}/{}", self.owner.team, self.owner.plugin, self.name)
    }
}
