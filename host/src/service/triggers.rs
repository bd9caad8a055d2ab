//! Finds, shows and edits triggers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::{IntoParams, ToSchema};

use super::{
    Error, Host, Result,
    change::{Caller, Change},
    registry::{self, Loaded},
    schedule,
};
use crate::{
    domain::{
        Invalid,
        id::TriggerId,
        invalid,
        plugin_settings::signing_name,
        rhythm::Rhythm,
        settings::{Policy, Settings},
        task::State,
        time::Timestamp,
        trigger::Trigger,
    },
    store::{self, Conn, data::Watch},
};

/// How users name a trigger.
#[derive(Debug, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct TriggerName {
    pub team: String,
    pub plugin: String,
    pub trigger: String,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct TriggerStatus {
    pub name: String,
    pub kind: String,
    /// The declared trigger whose handler it calls: itself, unless an admin added it.
    pub handler: String,
    /// The active version no longer declares it. Its tasks are kept.
    pub retired: bool,
    /// What it runs by.
    pub policy: Policy,
    pub declared: Settings,
    pub overrides: Settings,
    /// Queues and outboxes: it has a signing secret.
    pub signed: bool,
    /// Runs under way, on all hosts.
    pub running: u64,
    /// Stored tasks, by state.
    pub tasks: BTreeMap<State, u64>,
    /// Stored tasks that have yet to end, due or not.
    pub backlog: u64,
    /// How long ago the earliest of them was scheduled.
    pub backlog_age_seconds: f64,
    /// Schedules: the next occurrence.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next: Option<Timestamp>,
    /// Crons: the expression in words.
    pub words: Option<String>,
    pub warnings: Vec<String>,
    /// Deadlines: rows that are due now.
    pub overdue: Option<u64>,
    /// Deadlines: the statement that creates the index which the trigger needs and lacks.
    pub missing_index: Option<String>,
}

pub async fn find(host: &Host, TriggerName { team, plugin, trigger }: &TriggerName) -> Result<Trigger> {
    let found = store::trigger::find(&mut host.db.read().await?, team, plugin, trigger).await?;
    found.ok_or_else(|| {
        Error::NotFound(format!("team `{team}` has no active plugin `{plugin}` with a trigger `{trigger}`"))
    })
}

pub(super) fn wrong_kind(trigger: &Trigger, wanted: &str) -> Error {
    Error::Conflict(format!("`{}` is a {} trigger, not a {wanted}", trigger.name, trigger.source()))
}

pub(super) fn check_in_use(trigger: &Trigger) -> Result<()> {
    if trigger.retired {
        return Err(Error::Conflict(format!("the active version no longer declares trigger `{}`", trigger.name)));
    }
    Ok(())
}

/// Takes a trigger's lock, and returns it as it is then, with its cursor and the time.
pub(super) async fn lock(host: &Host, tx: &mut Conn, id: TriggerId) -> Result<(Trigger, Option<Timestamp>, Timestamp)> {
    let found = store::trigger::lock(tx, id).await?.zip(store::trigger::by_ids(tx, [id]).await?.pop());
    let (locked, trigger) = found.ok_or_else(|| Error::NotFound("the trigger has just been removed".into()))?;
    Ok((trigger, locked.cursor, host.db.clock().observe(locked.database_now)))
}

pub async fn status(host: &Host, trigger: &Trigger) -> Result<TriggerStatus> {
    let loaded = registry::load(host, &trigger.owner).await;
    let (conn, now) = (&mut host.db.read().await?, host.db.clock().now());
    let tallies = store::task::tally(conn, trigger.id).await?;
    let unfinished = || tallies.iter().filter(|tally| !matches!(tally.state, State::Dead | State::Spent));
    let mut status = TriggerStatus {
        name: trigger.name.clone(),
        kind: trigger.source().to_string(),
        handler: trigger.declared.name.clone(),
        retired: trigger.retired,
        policy: trigger.policy(),
        declared: trigger.declared.settings.clone(),
        overrides: trigger.overrides.clone(),
        signed: store::setting::find(conn, trigger.owner.plugin_id, &signing_name(&trigger.name)).await?.is_some(),
        running: store::lease::count(conn, trigger.id).await?,
        tasks: tallies.iter().map(|tally| (tally.state, tally.count)).collect(),
        backlog: unfinished().map(|tally| tally.count).sum(),
        backlog_age_seconds: unfinished().map(|tally| (now - tally.earliest).as_seconds_f64()).fold(0.0, f64::max),
        next: None,
        words: None,
        warnings: Vec::new(),
        overdue: None,
        missing_index: None,
    };
    if let Some(schedule) = trigger.schedule() {
        status.next = schedule.next(store::trigger::cursor(conn, trigger.id).await?);
        if let Rhythm::Cron(cron) = &schedule.rhythm {
            (status.words, status.warnings) = (Some(cron.to_string()), cron.warnings(now));
        }
    }
    if let Ok(loaded) = &loaded
        && let Ok(Some(watch)) = Watch::of(trigger, &loaded.reach.schema, now)
    {
        status.overdue = watch.overdue(conn, trigger.id).await.ok();
        status.warnings = watch.unreadable(conn).await.unwrap_or_default();
        status.missing_index = watch.missing_index();
    }
    Ok(status)
}

/// Merges a JSON merge patch into the overrides. A null goes back to what the plugin declares.
pub async fn patch(caller: &Caller, name: &TriggerName, patch: Map<String, Value>) -> Result<TriggerStatus> {
    let host = &*caller.host;
    let found = find(host, name).await?;
    let loaded = registry::load(host, &found.owner).await.ok();
    let merge = |overrides: &Settings| {
        let Value::Object(mut merged) = json!(overrides) else { unreachable!("settings are an object") };
        merged.extend(patch);
        serde_path_to_error::deserialize(Value::Object(merged)).map_err(|error| invalid!("{error}"))
    };
    let mut change = caller.change().await?;
    let trigger = set_overrides(&mut change, found.id, loaded.as_ref(), merge).await?;
    change.commit().await?;
    status(host, &trigger).await
}

pub(super) async fn set_overrides(
    change: &mut Change<'_>,
    id: TriggerId,
    loaded: Option<&Loaded>,
    new: impl FnOnce(&Settings) -> std::result::Result<Settings, Invalid>,
) -> Result<Trigger> {
    let mut before = Settings::default();
    let trigger = edit(change.host, &mut change.tx, id, |trigger| {
        let overrides = new(&trigger.overrides)?;
        before = std::mem::replace(&mut trigger.overrides, overrides);
        Ok(())
    })
    .await?;
    check_against(loaded, &trigger)?;
    change
        .note(
            trigger.owner.team_id,
            "trigger.override",
            &trigger,
            json!({"before": before, "after": trigger.overrides}),
        )
        .await?;
    Ok(trigger)
}

/// Checks a trigger's settings against the tables, where its plugin can run at present.
pub(super) fn check_against(plugin: Option<&Loaded>, trigger: &Trigger) -> Result<()> {
    if let Some(plugin) = plugin.filter(|_| !trigger.retired) {
        Watch::of(trigger, &plugin.reach.schema, Timestamp::UNIX_EPOCH)?;
    }
    Ok(())
}

/// Changes a trigger under its lock, so that no claim sees half of the change and no edit undoes another.
pub(super) async fn edit(
    host: &Host,
    tx: &mut Conn,
    id: TriggerId,
    change: impl FnOnce(&mut Trigger) -> std::result::Result<(), Invalid>,
) -> Result<Trigger> {
    let (old, cursor, now) = lock(host, tx, id).await?;
    let mut new = old.clone();
    change(&mut new)?;
    new.validate().map_err(|error| error.within(format_args!("trigger `{}`", new.name)))?;
    store::trigger::save(tx, &new).await?;
    schedule::hand_over(tx, &old, &new, cursor, now).await?;
    if old.policy().rate != new.policy().rate {
        store::trigger::rest(tx, id, None).await?;
    }
    if old.policy().on_dead != new.policy().on_dead {
        store::queue::release(tx, id, None).await?;
    }
    Ok(new)
}
