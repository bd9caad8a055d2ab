//! One run: its tasks, its plugin, and the transaction in which all that it does commits or none.

mod abort;
mod follow_ups;
mod stopwatch;
mod transaction;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

pub use self::{
    abort::{Abort, WAITING},
    follow_ups::FollowUps,
    transaction::RunTransaction,
};
use crate::{
    domain::{
        access::origin::Origin,
        id::{LeaseToken, PluginId, TriggerId},
        plugin::settings::Values,
        task::{Task, deployment::Deployment},
        time::clock::RunClock,
        trigger::{Source, Trigger},
    },
    egress::Outlet,
    quota::Quota,
    tables::Schema,
};

/// The tasks under one lease.
#[derive(Clone)]
pub struct Run {
    pub trigger: Arc<Trigger>,
    pub tasks: Arc<[Task]>,
    pub clock: RunClock,
    pub token: LeaseToken,
}

/// One version of a plugin, matched with the live tables and with all else that it can use.
pub struct BoundPlugin {
    pub quota: Arc<Quota>,
    /// The values of the plugin's settings.
    pub values: Values,
    pub outlet: Outlet,
    /// The origins that the manifest declares, whether or not they are granted.
    pub origins: BTreeSet<Origin>,
    pub deployment: Deployment,
    pub id: PluginId,
    pub schema: Schema,
    /// The plugin's triggers, by name.
    pub triggers: HashMap<String, (TriggerId, Source)>,
}
