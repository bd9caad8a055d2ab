//! Adds, shows and removes jobs. All else that can be done to a trigger is done to a job as to any other.

pub mod setup;

use itertools::Itertools;
use serde_json::json;

use super::{
    Error, Result,
    change::{Caller, Change},
    lookup, paging,
    plugins::{activation, built_in},
    triggers,
    triggers::{additions, old_rows},
};
use crate::{
    db::Conn,
    domain::{
        check_name,
        id::TeamId,
        invalid,
        plugin::manifest::Manifest,
        require,
        trigger::{BUILT_IN_PLUGIN, Trigger, settings::Settings},
    },
    host::{Host, plugin_cache},
    protocol::{
        job::{JobName, JobSetup, JobStatus},
        page::ByName,
        removal::Removed,
        trigger::TriggerName,
    },
    store,
    tables::JobSql,
};

pub const NEEDS_FLAG: &str = "this host takes no SQL jobs: start it with --sql-jobs";

pub async fn list(host: &Host, team: &str, page: &ByName) -> Result<Vec<JobStatus>> {
    let jobs = of_team_named(host, team).await?;
    statuses(host, paging::by_name(page, jobs, |job| &job.name)?).await
}

pub async fn show(host: &Host, name: &JobName) -> Result<JobStatus> {
    Ok(statuses(host, vec![find(host, name).await?]).await?.remove(0))
}

pub async fn remove(caller: &Caller, name: JobName, discard_tasks: bool) -> Result<Removed> {
    find(&caller.host, &name).await?;
    let name = TriggerName { team: name.team, plugin: BUILT_IN_PLUGIN.into(), trigger: name.job };
    additions::remove(caller, &name, discard_tasks).await
}

/// Adds a job, or with `replace` changes the one that has its name. Tells whether the job is new.
pub async fn put(caller: &Caller, name: &JobName, mut setup: JobSetup, replace: bool) -> Result<bool> {
    let mut change = caller.change().await?;
    let team = built_in::lock(&mut change, &name.team).await?.team_id;
    let jobs = of_team(&mut change.tx, team).await?;
    if let Some(old) = jobs.iter().find(|job| job.name == name.job).and_then(setup::of_trigger) {
        if !replace {
            return Err(Error::Conflict(format!("there is a job `{}` already: `--replace` changes it", name.job)));
        }
        // A change of the statement must not undo a setting, such as the zone or a webhook's provider.
        setup.settings = setup.settings.over(&old.settings);
    }
    let is_new = store(&mut change, name, setup).await?;
    change.commit().await?;
    Ok(is_new)
}

/// Adds or changes a job, and tells whether it is new.
pub async fn store(change: &mut Change<'_>, name: &JobName, setup: JobSetup) -> Result<bool> {
    check_name(&name.job)?;
    let host = change.host;
    let plugin = built_in::lock(change, &name.team).await?;
    let installed = store::trigger::of_plugin(&mut change.tx, plugin.id).await?;
    let (same_name, others): (Vec<_>, Vec<_>) = installed.into_iter().partition(|trigger| trigger.name == name.job);
    let old = same_name.into_iter().next();
    require!(old.as_ref().is_none_or(|old| old.job().is_some()), "the name `{}` is the host's own", name.job);

    let detail = json!({"before": old.as_ref().and_then(setup::of_trigger), "after": setup});
    let (declared, overrides) = setup::to_trigger(&mut change.tx, setup).await?;
    // The plugin always has its outbox, which has the same owner.
    let mut new = Trigger { name: name.job.clone(), declared, overrides, old_rows: None, ..others[0].clone() };
    // Someone may have paused the job in an emergency, which a routine change must not undo.
    new.overrides.paused = new.overrides.paused.or(old.as_ref().and_then(|old| old.overrides.paused));
    if let Some(old) = &old {
        check_same_kind(old, &new)?;
    }
    new.validate()?;
    if old.as_ref().is_some_and(|old| old.declared == new.declared && old.overrides == new.overrides) {
        return Ok(false);
    }
    check(host, &mut change.tx, &new, &others).await?;

    let id = match &old {
        Some(old) => replace(change, old, &new).await.map(|()| old.id)?,
        None => {
            let now = host.db.clock().now();
            store::trigger::create(&mut change.tx, plugin.id, &new.name, &new.declared, &new.overrides, now).await?
        }
    };
    if old.as_ref().is_none_or(|old| !activation::watch_same_rows(old, &new)) {
        old_rows::check_new(change, id, new.owner.version).await?;
    }
    store::plugin::touch(&mut change.tx, plugin.id).await?;
    change.note(plugin.team_id, if old.is_none() { "job.add" } else { "job.replace" }, &new, detail).await?;
    Ok(old.is_none())
}

/// Checks a job against the host and the database.
async fn check(host: &Host, tx: &mut Conn, trigger: &Trigger, others: &[Trigger]) -> Result<()> {
    if !host.config.runs(trigger) {
        return Err(Error::Forbidden(NEEDS_FLAG.into()));
    }
    let job = trigger.job().expect("it was made from a job's description");
    JobSql::parse(tx.engine(), &job.sql)?.check(tx, job, trigger.source()).await?;

    // A deadline must fit in with those of the other jobs, but only its own table is checked.
    plugin_cache::manifest(tx, trigger.owner.version, others).await?.include(&trigger.as_declared())?;
    let mut alone = Manifest::default();
    alone.include(&trigger.as_declared())?;
    match host.obstacle(tx, &alone).await? {
        Some(obstacle) => Err(invalid!("{obstacle}").into()),
        None => Ok(()),
    }
}

fn check_same_kind(old: &Trigger, new: &Trigger) -> Result<()> {
    // Stored tasks make sense only to the kind of trigger that made them.
    if !old.source().is_same_kind(new.source()) {
        let (was, becomes) = (old.source(), new.source());
        let refusal =
            format!("job `{}` is of the kind `{was}` and cannot become `{becomes}`: remove it first", old.name);
        return Err(Error::Conflict(refusal));
    }
    Ok(())
}

async fn replace(change: &mut Change<'_>, old: &Trigger, new: &Trigger) -> Result<()> {
    let edit = |trigger: &mut Trigger| {
        trigger.declared = new.declared.clone();
        trigger.overrides =
            Settings { paused: new.overrides.paused.or(trigger.overrides.paused), ..new.overrides.clone() };
        Ok(())
    };
    triggers::edit(change.host, &mut change.tx, old.id, edit).await.map(drop)
}

/// A team's jobs, by name.
pub async fn of_team(conn: &mut Conn, team: TeamId) -> Result<Vec<Trigger>> {
    let Some(plugin) = store::plugin::find(conn, team, BUILT_IN_PLUGIN).await? else { return Ok(Vec::new()) };
    let triggers = store::trigger::of_plugin(conn, plugin.id).await?.into_iter();
    Ok(triggers.filter(|trigger| trigger.job().is_some()).sorted_by(|a, b| a.name.cmp(&b.name)).collect())
}

async fn of_team_named(host: &Host, team: &str) -> Result<Vec<Trigger>> {
    let conn = &mut host.db.read().await?;
    let team = lookup::team(conn, team).await?;
    of_team(conn, team).await
}

async fn find(host: &Host, JobName { team, job }: &JobName) -> Result<Trigger> {
    let found = of_team_named(host, team).await?.into_iter().find(|trigger| trigger.name == *job);
    found.ok_or_else(|| Error::NotFound(format!("team `{team}` has no job `{job}`")))
}

async fn statuses(host: &Host, jobs: Vec<Trigger>) -> Result<Vec<JobStatus>> {
    let setups = jobs.iter().filter_map(setup::of_trigger).collect_vec();
    let statuses = triggers::statuses(host, jobs).await?;
    Ok(setups.into_iter().zip(statuses).map(|(job, trigger)| JobStatus { job, trigger }).collect())
}
