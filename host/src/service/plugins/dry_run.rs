//! Checks a request for a dry run, and chooses its version and tasks.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::json;

use super::versions;
use crate::{
    capability,
    capability::DryRunState,
    db::statement_log::Logged,
    domain::{
        Invalid,
        id::{LeaseToken, TriggerId, VersionId},
        invalid, require,
        task::{Task, event},
        time::{Timestamp, clock::RunClock},
        trigger::{Owner, Source, Trigger, job::Job},
    },
    host::{Host, plugin_cache, plugin_cache::LoadedPlugin},
    protocol::{
        dry_run::{DryRun, DryRunReport, Effects, FollowUp, GivenTask, Outgoing, Plan, RowChange, Statement},
        plugin::PluginName,
        trigger::TriggerName,
    },
    run::Run,
    service::{Error, Result, change::Caller, jobs, lookup},
    store,
    store::plugin::Plugin,
    worker,
    worker::dry_run::Findings,
};

pub async fn run(caller: &Caller, name: TriggerName, asked: DryRun) -> Result<DryRunReport> {
    let host = &*caller.host;
    let TriggerName { team, plugin, trigger } = name;
    let plugin = lookup::plugin(&mut host.db.read().await?, &PluginName { team, plugin }).await?;
    if plugin.disabled_by.is_some() && !caller.is_admin() {
        return Err(Error::Forbidden("the plugin is disabled, so only an admin may run it".into()));
    }
    let _turn = host.plugins.team_turn(plugin.team_id).await;
    let (loaded, triggers) = load_as_active(host, &plugin, asked.version.map(VersionId)).await?;
    let names = triggers.iter().map(|trigger| &trigger.name).join(", ");
    let unknown = || Error::NotFound(format!("the version has no trigger `{trigger}`: it has {names}"));
    let trigger = triggers.into_iter().find(|known| known.name == trigger).ok_or_else(unknown)?;
    let trigger = Arc::new(trigger);
    require!(
        !matches!(trigger.source(), Source::Outbox | Source::Open),
        "`{}` has no handler or no tasks of its own",
        trigger.name
    );

    if let Some(job) = trigger.job() {
        check_job(caller, &trigger, job)?;
    }

    let at = asked.at.unwrap_or(host.db.clock().now());
    let tasks: Vec<Task> = if !asked.tasks.is_empty() {
        asked.tasks.into_iter().map(|given| given_task(given, &trigger, at)).try_collect()?
    } else if let Some(schedule) = trigger.schedule() {
        vec![schedule.by_hand(at)]
    } else {
        due(host, &trigger, &loaded, at).await?
    };
    let mut change = caller.change().await?;
    let detail = json!({"version": trigger.owner.version, "http": asked.http});
    change.note(plugin.team_id, "trigger.dry-run", &trigger, detail).await?;
    change.tx.commit().await?;

    let clock = RunClock { clock: host.db.clock().clone(), claimed_at: at };
    let run = Run { trigger, tasks: tasks.into(), clock, token: LeaseToken(0) };
    let state = DryRunState::dry(asked.http, asked.explain);
    let Findings { record, effects, statements, plans } = worker::dry_run::run(host, &loaded, &run, state).await;
    Ok(DryRunReport {
        run: record,
        effects: effects.into(),
        statements_left_out: statements.left_out,
        statements: statements.statements.into_iter().map(Into::into).collect(),
        plans: plans.into_iter().map(|(name, lines)| Plan { name, lines }).collect(),
    })
}

fn check_job(caller: &Caller, trigger: &Trigger, job: &Job) -> Result<()> {
    if !caller.is_admin() {
        return Err(Error::Forbidden("a job is outside any grant, so only an admin may make a dry run of it".into()));
    }
    if !caller.host.config.runs(trigger) {
        return Err(Error::Forbidden(jobs::NEEDS_FLAG.into()));
    }
    require!(!job.no_transaction, "the job has no transaction, so nothing could roll its dry run back");
    Ok(())
}

/// Loads a version, or else the active one, with the triggers that it would have if it were active.
async fn load_as_active(
    host: &Host,
    plugin: &Plugin,
    version: Option<VersionId>,
) -> Result<(LoadedPlugin, Vec<Trigger>)> {
    let Some(version) = version.or(plugin.active) else {
        return Err(Error::Conflict(format!("plugin `{}` has no active version: name one", plugin.name)));
    };
    let mut conn = host.db.read().await?;
    let manifest = versions::manifest(&mut conn, plugin, version).await?;
    let needs = store::team::grants(&mut conn, plugin.team_id).await?.lacking(&manifest);
    if !needs.is_empty() {
        let commands =
            needs.as_options().map(|options| format!("tickhost team grant {} {options}", plugin.team)).join("; ");
        let message =
            format!("the version needs more than the team is granted, which an admin can add with: {commands}");
        return Err(Error::Forbidden(message));
    }
    let Plugin { id: plugin_id, team_id, team, name, .. } = plugin.clone();
    let owner = Owner { team_id, team, plugin_id, plugin: name, version, revision: 0, disabled: false };

    let mut triggers = store::trigger::of_plugin(&mut conn, plugin_id).await?;
    drop(conn);
    triggers.retain_mut(|trigger| {
        if trigger.job().is_some() {
            return true;
        }
        let Some(declared) = manifest.triggers.iter().find(|declared| declared.name == trigger.declared.name) else {
            return false;
        };
        let fits = declared.source == Source::Open || declared.source.is_same_kind(trigger.source());
        trigger.redeclare(declared);
        trigger.owner = owner.clone();
        trigger.retired = false;
        fits
    });
    for (number, declared) in (1..).zip(manifest.triggers) {
        if !triggers.iter().any(|trigger| trigger.name == declared.name) {
            triggers.push(Trigger {
                // No stored trigger has a negative id.
                id: TriggerId(-number),
                revision: 0,
                owner: owner.clone(),
                name: declared.name.clone(),
                declared,
                overrides: Default::default(),
                retired: false,
                old_rows: None,
            });
        }
    }
    let bound = plugin_cache::bind(host, &owner, &triggers).await?.into();
    let program = if owner.is_built_in() { None } else { Some(plugin_cache::program(host, version).await?) };
    Ok((LoadedPlugin { bound, program }, triggers))
}

fn given_task(given: GivenTask, trigger: &Trigger, at: Timestamp) -> std::result::Result<Task, Invalid> {
    match (trigger.source(), given.key, given.payload.as_deref()) {
        (Source::Queue(pointers), None, Some(event)) => Ok(pointers.event(event, None, at)?.task),
        (Source::Timer, Some(key), payload) => event::timer(key, at, payload),
        _ => Err(invalid!("a queue's task is a `payload`, a timer's has a `key`, and no other trigger takes any")),
    }
}

async fn due(host: &Host, trigger: &Trigger, plugin: &LoadedPlugin, at: Timestamp) -> Result<Vec<Task>> {
    let tasks = worker::dry_run::due(host, trigger, plugin, at).await?;
    if tasks.is_empty() {
        let message = "nothing is due: name a later time, or give a queue an event or a timer its key";
        return Err(Error::Conflict(message.into()));
    }
    Ok(tasks)
}

impl From<Logged> for Statement {
    fn from(Logged { sql, time, rows }: Logged) -> Self {
        Self { sql, milliseconds: time.as_micros() as f64 / 1000.0, rows }
    }
}

impl From<capability::Effects> for Effects {
    fn from(effects: capability::Effects) -> Self {
        let capability::Effects { rows, rows_left_out, functions, tasks, messages } = effects;
        let rows = rows.into_iter().map(|row| RowChange { table: row.table, before: row.before, after: row.after });
        let tasks = tasks.into_iter().map(|task| FollowUp {
            trigger: task.trigger,
            key: task.key,
            at: task.at,
            payload: task.payload,
        });
        let messages = messages.into_iter().map(|message| Outgoing {
            outbox: message.outbox,
            method: message.method,
            url: message.url,
            body: message.body,
        });
        Self { rows: rows.collect(), rows_left_out, functions, tasks: tasks.collect(), messages: messages.collect() }
    }
}
