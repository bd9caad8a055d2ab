//! Finds, shows and edits triggers.

pub mod additions;
pub mod old_rows;
pub mod removal;
pub mod schedule;
pub mod signing;
pub mod time_columns;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::{IntoParams, ToSchema};

use super::{
    Error, Result,
    change::{Caller, Change},
};
use crate::{
    db::Conn,
    domain::{
        Invalid,
        id::TriggerId,
        plugin::settings::signing_name,
        schedule::rhythm::Rhythm,
        time::Timestamp,
        trigger::{
            Trigger,
            health::Health,
            settings::{Policy, Settings},
        },
    },
    host::{Host, health, plugin_cache, plugin_cache::LoadedPlugin},
    store,
    store::occurrences,
    tables::DeadlineRows,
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
    #[serde(flatten)]
    pub health: Health,
    /// Crons: the expression in words.
    pub words: Option<String>,
    pub warnings: Vec<String>,
    /// Deadlines: the statement that creates the index which the trigger needs and lacks.
    pub missing_index: Option<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct Removed {
    /// Tasks that had not ended, and now never will.
    pub cancelled: u64,
}

pub async fn find(host: &Host, TriggerName { team, plugin, trigger }: &TriggerName) -> Result<Trigger> {
    let found = store::trigger::find(&mut host.db.read().await?, team, plugin, trigger).await?;
    found.ok_or_else(|| {
        Error::NotFound(format!("team `{team}` has no active plugin `{plugin}` with a trigger `{trigger}`"))
    })
}

pub async fn cursor(host: &Host, trigger: &Trigger) -> Result<Option<Timestamp>> {
    Ok(store::trigger::cursor(&mut host.db.read().await?, trigger.id).await?)
}

pub fn wrong_kind(trigger: &Trigger, wanted: &str) -> Error {
    Error::Conflict(format!("trigger `{}` is of the kind `{}`, not a {wanted}", trigger.name, trigger.source()))
}

pub fn check_in_use(trigger: &Trigger) -> Result<()> {
    if trigger.retired {
        return Err(Error::Conflict(format!("the active version no longer declares trigger `{}`", trigger.name)));
    }
    Ok(())
}

/// Takes a trigger's lock, and returns it as it is then, with its cursor and the time.
pub async fn lock(host: &Host, tx: &mut Conn, id: TriggerId) -> Result<(Trigger, Option<Timestamp>, Timestamp)> {
    let found = store::trigger::lock(tx, id).await?.zip(store::trigger::by_ids(tx, [id]).await?.pop());
    let (locked, trigger) = found.ok_or_else(|| Error::NotFound("the trigger has just been removed".into()))?;
    Ok((trigger, locked.cursor, host.db.clock().observe(locked.database_now)))
}

pub async fn status(host: &Host, trigger: Trigger) -> Result<TriggerStatus> {
    Ok(statuses(host, vec![trigger]).await?.remove(0))
}

/// The triggers are of one plugin.
pub async fn statuses(host: &Host, triggers: Vec<Trigger>) -> Result<Vec<TriggerStatus>> {
    let Some(owner) = triggers.first().map(|trigger| trigger.owner.clone()) else { return Ok(Vec::new()) };
    let loaded = plugin_cache::load(host, &owner).await;
    let triggers = health::of(host, triggers).await?;
    let (now, mut statuses) = (host.db.clock().now(), Vec::new());
    let stored = store::setting::of_plugin(&mut host.db.read().await?, owner.plugin_id).await?;
    for (trigger, health) in triggers {
        let mut status = TriggerStatus {
            name: trigger.name.clone(),
            kind: trigger.source().to_string(),
            handler: trigger.declared.name.clone(),
            retired: trigger.retired,
            policy: trigger.policy(),
            declared: trigger.declared.settings.clone(),
            overrides: trigger.overrides.clone(),
            signed: stored.iter().any(|setting| setting.name == signing_name(&trigger.name)),
            warnings: health.unreadable.clone(),
            health,
            words: None,
            missing_index: None,
        };
        if let Some(Rhythm::Cron(cron)) = trigger.schedule().map(|schedule| schedule.rhythm) {
            (status.words, status.warnings) = (Some(cron.to_string()), cron.warnings(now));
        }
        if let Ok(loaded) = &loaded
            && let Some(deadline) = trigger.source().deadline()
        {
            status.missing_index = loaded.bound.schema.missing_index(deadline);
        }
        statuses.push(status);
    }
    Ok(statuses)
}

/// Merges a JSON merge patch into the overrides. A null goes back to what the plugin declares.
pub async fn patch(caller: &Caller, name: &TriggerName, patch: Map<String, Value>) -> Result<TriggerStatus> {
    let host = &*caller.host;
    let found = find(host, name).await?;
    let loaded = plugin_cache::load(host, &found.owner).await.ok();
    let mut change = caller.change().await?;
    let trigger = set_overrides(&mut change, found.id, loaded.as_ref(), |overrides| overrides.patched(patch)).await?;
    change.commit().await?;
    status(host, trigger).await
}

pub async fn set_overrides(
    change: &mut Change<'_>,
    id: TriggerId,
    loaded: Option<&LoadedPlugin>,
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
pub fn check_against(plugin: Option<&LoadedPlugin>, trigger: &Trigger) -> Result<()> {
    if let Some(plugin) = plugin.filter(|_| !trigger.retired) {
        DeadlineRows::of(trigger, &plugin.bound.schema, Timestamp::UNIX_EPOCH)?;
    }
    Ok(())
}

/// Changes a trigger under its lock, so that no claim sees half of the change and no edit undoes another.
pub async fn edit(
    host: &Host,
    tx: &mut Conn,
    id: TriggerId,
    change: impl FnOnce(&mut Trigger) -> std::result::Result<(), Invalid>,
) -> Result<Trigger> {
    let (old, cursor, now) = lock(host, tx, id).await?;
    let mut new = old.clone();
    change(&mut new)?;
    new.validate().map_err(|error| error.within(format_args!("trigger `{}`", new.name)))?;
    new.old_rows = new.old_rows.filter(|_| new.overrides.paused == Some(true));
    store::trigger::save(tx, &new).await?;
    occurrences::hand_over(tx, &old, &new, cursor, now).await?;
    if (old.settings(), old.retired) != (new.settings(), new.retired) {
        store::trigger::note_edit(tx, id, now).await?;
    }
    if old.policy().rate != new.policy().rate {
        store::trigger::rest(tx, id, None).await?;
    }
    if old.policy().on_dead != new.policy().on_dead {
        store::queue::release_behind_dead(tx, id).await?;
    }
    Ok(new)
}
