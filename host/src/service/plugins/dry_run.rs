//! Checks a request for a dry run, and chooses its version and tasks.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use utoipa::ToSchema;

use super::{PluginName, versions};
use crate::{
    capability::Effects,
    domain::{
        Invalid,
        id::{LeaseToken, TriggerId, VersionId},
        invalid, require,
        task::{Task, event, record::Record},
        time,
        time::{Timestamp, clock::RunClock},
        trigger::{Owner, Source, Trigger},
    },
    host::{Host, plugin_cache, plugin_cache::LoadedPlugin},
    run::Run,
    service::{Error, Result, change::Caller, plugins, triggers::TriggerName},
    store,
    store::plugin::Plugin,
    worker,
};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DryRun {
    /// Any stored version that is within the team's grants. Without it, the active one.
    pub version: Option<i64>,
    /// Acts as if it were this time. A time that has passed counts only for what is due.
    #[serde(default, deserialize_with = "time::typed_if_any")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Timestamp>,
    /// For a queue or timer, in place of those that are due.
    #[serde(default)]
    pub tasks: Vec<GivenTask>,
    /// Lets the handler's direct requests out. Messages are never sent.
    #[serde(default)]
    pub http: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GivenTask {
    /// A timer's.
    pub key: Option<String>,
    #[schema(value_type = Option<Object>)]
    pub payload: Option<Box<RawValue>>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct DryRunReport {
    /// The record that the run would have left.
    pub run: Record,
    #[serde(flatten)]
    pub effects: Effects,
}

pub async fn run(caller: &Caller, name: TriggerName, asked: DryRun) -> Result<DryRunReport> {
    let (host, TriggerName { team, plugin, trigger }) = (&*caller.host, name);
    let plugin = plugins::find(&mut host.db.read().await?, &PluginName { team, plugin }).await?;
    if plugin.disabled_by.is_some() && !caller.is_admin() {
        return Err(Error::Forbidden("the plugin is disabled, so only an admin may run it".into()));
    }
    let _turn = host.plugins.team_turn(plugin.team_id).await;
    let (loaded, triggers) = try_out(host, &plugin, asked.version.map(VersionId)).await?;
    let names = triggers.iter().map(|trigger| &trigger.name).join(", ");
    let unknown = || Error::NotFound(format!("the version has no trigger `{trigger}`: it has {names}"));
    let trigger = Arc::new(triggers.into_iter().find(|known| known.name == trigger).ok_or_else(unknown)?);
    require!(
        !matches!(trigger.source(), Source::Outbox | Source::Open),
        "`{}` has no handler or no tasks of its own",
        trigger.name
    );

    let at = asked.at.unwrap_or(host.db.clock().now());
    let tasks = match trigger.schedule() {
        _ if !asked.tasks.is_empty() => asked.tasks.into_iter().map(|task| task.of(&trigger, at)).try_collect()?,
        Some(schedule) => vec![schedule.by_hand(at)],
        None => due(host, &trigger, &loaded, at).await?,
    };
    let mut change = caller.change().await?;
    change
        .note(
            plugin.team_id,
            "trigger.dry-run",
            &trigger,
            json!({"version": trigger.owner.version, "http": asked.http}),
        )
        .await?;
    change.tx.commit().await?;

    let clock = RunClock { clock: host.db.clock().clone(), claimed_at: at };
    let run = Run { trigger, tasks: tasks.into(), clock, token: LeaseToken(0) };
    let (record, effects) = worker::dry_run::run(host, &loaded, &run, asked.http).await;
    Ok(DryRunReport { run: record, effects })
}

/// A version, or else the active one, with the triggers that it would have if it were active.
async fn try_out(host: &Host, plugin: &Plugin, version: Option<VersionId>) -> Result<(LoadedPlugin, Vec<Trigger>)> {
    let version = version
        .or(plugin.active)
        .ok_or_else(|| Error::Conflict(format!("plugin `{}` has no active version: name one", plugin.name)))?;
    let mut conn = host.db.read().await?;
    let manifest = versions::manifest(&mut conn, plugin, version).await?;
    let needs = store::team::grants(&mut conn, plugin.team_id).await?.lacking(&manifest);
    if !needs.is_empty() {
        return Err(Error::Forbidden(format!(
            "the version needs more than the team is granted, which an admin can add with: {}",
            needs.as_options().map(|options| format!("tickhost team grant {} {options}", plugin.team)).join("; ")
        )));
    }
    let Plugin { id: plugin_id, team_id, team, name, .. } = plugin.clone();
    let owner = Owner { team_id, team, plugin_id, plugin: name, version, revision: 0, disabled: false };

    let mut triggers = store::trigger::of_plugin(&mut conn, plugin_id).await?;
    drop(conn);
    triggers.retain_mut(|trigger| {
        let Some(declared) = manifest.triggers.iter().find(|declared| declared.name == trigger.declared.name) else {
            return false;
        };
        let fits = declared.source == Source::Open || declared.source.is_same_kind(trigger.source());
        trigger.redeclare(declared);
        (trigger.owner, trigger.retired) = (owner.clone(), false);
        fits
    });
    for (number, declared) in (1..).zip(manifest.triggers) {
        if !triggers.iter().any(|trigger| trigger.name == declared.name) {
            // No stored trigger has a negative id.
            let (id, name, overrides) = (TriggerId(-number), declared.name.clone(), Default::default());
            let owner = owner.clone();
            triggers.push(Trigger {
                id,
                revision: 0,
                owner,
                name,
                declared,
                overrides,
                retired: false,
                old_rows: None,
            });
        }
    }
    let loaded = LoadedPlugin {
        bound: plugin_cache::bind(host, &owner, &triggers).await?.into(),
        program: Some(plugin_cache::program(host, version).await?),
    };
    Ok((loaded, triggers))
}

impl GivenTask {
    fn of(self, trigger: &Trigger, at: Timestamp) -> std::result::Result<Task, Invalid> {
        match (trigger.source(), self.key, self.payload.as_deref()) {
            (Source::Queue(pointers), None, Some(event)) => Ok(pointers.event(event, None, at)?.task),
            (Source::Timer, Some(key), payload) => event::timer(key, at, payload),
            _ => Err(invalid!("a queue's task is a `payload`, a timer's has a `key`, and no other trigger takes any")),
        }
    }
}

async fn due(host: &Host, trigger: &Trigger, plugin: &LoadedPlugin, at: Timestamp) -> Result<Vec<Task>> {
    let tasks = worker::dry_run::due(host, trigger, plugin, at).await?;
    if tasks.is_empty() {
        return Err(Error::Conflict(
            "nothing is due: name a later time, or give a queue an event or a timer its key".into(),
        ));
    }
    Ok(tasks)
}
