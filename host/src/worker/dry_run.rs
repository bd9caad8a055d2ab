//! Runs a handler on the live tables, without a lease, and rolls back.

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;

use super::{
    drive::Upset,
    lanes::{Bookmark, Lanes},
    run::perform,
};
use crate::{
    capability::{Effects, Rehearsal, Run},
    domain::{
        Invalid,
        clock::RunClock,
        event, fate,
        id::{LeaseToken, VersionId},
        invalid,
        record::Record,
        require,
        task::Task,
        time::{self, Timestamp},
        trigger::{Source, Trigger},
    },
    service::{
        Error, Host, Result,
        change::Caller,
        plugins::{self, PluginName},
        registry::Loaded,
        triggers::TriggerName,
        versions,
    },
    store::{self, db::Purpose},
};

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DryRun {
    /// Any stored version that is within the team's grants. Without it, the active one.
    version: Option<i64>,
    /// Acts as if it were this time. A time that has passed counts only for what is due.
    #[serde(default, deserialize_with = "time::typed_if_any")]
    #[schema(value_type = Option<String>, format = DateTime)]
    at: Option<Timestamp>,
    /// For a queue or timer, in place of those that are due.
    #[serde(default)]
    tasks: Vec<GivenTask>,
    /// Lets the handler's direct requests out. Messages are never sent.
    #[serde(default)]
    http: bool,
}

#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct GivenTask {
    /// A timer's.
    key: Option<String>,
    #[schema(value_type = Option<Object>)]
    payload: Option<Box<RawValue>>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct DryRunReport {
    /// The record that the run would have left.
    run: Record,
    #[serde(flatten)]
    effects: Effects,
}

pub async fn run(caller: &Caller, name: TriggerName, asked: DryRun) -> Result<DryRunReport> {
    let (host, TriggerName { team, plugin, trigger }) = (&*caller.host, name);
    let plugin = plugins::find(&mut host.db.read().await?, &PluginName { team, plugin }).await?;
    if plugin.disabled_by.is_some() && !caller.is_admin() {
        return Err(Error::Forbidden("the plugin is disabled, so only an admin may run it".into()));
    }
    let _turn = host.registry.upload_turn(plugin.team_id).await;
    let (loaded, triggers) = versions::try_out(host, &plugin, asked.version.map(VersionId)).await?;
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
    Ok(rehearse(host, &loaded, &Run { trigger, tasks: tasks.into(), clock, token: LeaseToken(0) }, asked.http).await)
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

/// The batch that a claim would take. Whatever that changes is rolled back.
async fn due(host: &Host, trigger: &Trigger, plugin: &Loaded, at: Timestamp) -> Result<Vec<Task>> {
    let mut tx = host.db.begin(Purpose::Claim).await?;
    store::trigger::lock(&mut tx, trigger.id).await?;
    let leases = store::lease::list(&mut tx, trigger.id, None).await?;
    let taken =
        Lanes::new(trigger, &plugin.reach.schema, &leases, at)?.take(&mut tx, &mut Bookmark::default(), at).await?;
    tx.rollback().await;
    if taken.tasks.is_empty() {
        return Err(Error::Conflict(
            "nothing is due: name a later time with `at`, or give a queue or timer its tasks".into(),
        ));
    }
    Ok(taken.tasks)
}

async fn rehearse(host: &Host, plugin: &Loaded, run: &Run, may_call_http: bool) -> DryRunReport {
    let (started_at, rehearsal) = (run.clock.now(), Some(Rehearsal::dry(may_call_http)));
    let (mut verdict, mut session, report) = perform(host, plugin, run, rehearsal, &CancellationToken::new()).await;
    let mut effects = Effects::default();
    if let Some(rehearsal) =
        session.rehearsal.take().filter(|rehearsal| rehearsal.met_checkpoint || verdict.rollback.is_none())
    {
        match session.effects(rehearsal).await {
            Ok(found) => effects = found,
            Err(interrupt) => {
                verdict = Upset::from(interrupt).verdict(run.tasks.len(), &Vec::from_iter(0..run.tasks.len()))
            }
        }
    }
    session.rollback().await;

    let now = run.clock.now();
    let record = Record::run(&run.tasks, &fate::decide(&run.trigger, &run.tasks, verdict.endings, now), now);
    let (scheduled_at, log) =
        (run.trigger.timing().due(record.scheduled_at), Some(report.log).filter(|log| !log.is_empty()));
    DryRunReport { run: Record { started_at, scheduled_at, reason: verdict.rollback, log, ..record }, effects }
}
