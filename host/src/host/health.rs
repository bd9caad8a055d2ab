//! Finds out how triggers are doing.

use itertools::Itertools;

use super::{Host, plugin_cache};
use crate::{
    db::Result,
    domain::{
        id::TaskId,
        task::{State, record::Outcome},
        trigger::{
            Trigger,
            health::{Health, TriggerStats},
        },
    },
    run::WAITING,
    store,
    store::task::TaskFilter,
    tables,
    tables::{DeadlineRows, Schema},
};

/// The health of one team's triggers, or of every team's.
pub async fn of_team(host: &Host, team: Option<&str>) -> Result<Vec<(Trigger, Health)>> {
    let triggers = store::trigger::of_team(&mut host.db.read().await?, team).await?;
    of(host, triggers).await
}

pub async fn of(host: &Host, triggers: Vec<Trigger>) -> Result<Vec<(Trigger, Health)>> {
    let ids = triggers.iter().map(|trigger| trigger.id).collect_vec();
    let mut stored = store::stats::of(&mut host.db.read().await?, &ids, host.db.clock().now()).await?;
    let mut all = Vec::new();
    for trigger in triggers {
        let mut stats = stored.remove(&trigger.id).unwrap_or_default();
        add_details(host, &trigger, &mut stats).await?;
        let health = stats.health(&trigger, host.db.clock().now());
        all.push((trigger, health));
    }
    Ok(all)
}

/// Adds the stats that need a statement of their own, or the plugin. It does not wait for a plugin to be compiled.
async fn add_details(host: &Host, trigger: &Trigger, stats: &mut TriggerStats) -> Result<()> {
    if let Some(id) = stats.failed_run {
        stats.failure = failure_in(host, trigger, id).await?;
    }
    if !host.plugins.has_tried_compiling(&trigger.owner) {
        return Ok(());
    }
    let plugin = match plugin_cache::load(host, &trigger.owner).await {
        Ok(plugin) => plugin,
        Err(error) => {
            stats.problem = Some(error.to_string());
            return Ok(());
        }
    };
    match add_table_stats(host, trigger, &plugin.bound.schema, stats).await {
        Err(tables::Error::Database(error)) if error.is_transient() => {}
        Err(error) => stats.problem = Some(error.to_string()),
        Ok(()) => {}
    }
    Ok(())
}

/// Adds a deadline's backlog and unreadable rows, and the reason for which tasks wait for a table.
async fn add_table_stats(
    host: &Host,
    trigger: &Trigger,
    schema: &Schema,
    stats: &mut TriggerStats,
) -> tables::Result<()> {
    if let Some(rows) = DeadlineRows::of(trigger, schema, host.db.clock().now())? {
        let conn = &mut host.db.read().await?;
        stats.due_rows = Some(rows.backlog(conn, trigger.id).await?);
        stats.unreadable = rows.unreadable(conn).await?;
    }
    if !schema.problems().is_empty() {
        let waiting = TaskFilter { state: Some(State::Pending), error: Some(WAITING), ..TaskFilter::default() };
        let first = store::task::list(&mut host.db.read().await?, trigger.id, waiting, TaskId(0), 1).await?.pop();
        stats.problem = first.and_then(|task| task.standing.error);
    }
    Ok(())
}

/// The error with which a task has failed for good in this record.
async fn failure_in(host: &Host, trigger: &Trigger, record: i64) -> Result<Option<String>> {
    let found = store::run::list(&mut host.db.read().await?, trigger.id, Some(Outcome::Failed), record + 1, 1).await?;
    let mut failures = found.into_iter().flat_map(|stored| stored.record.failures);
    Ok(failures.find(|failure| failure.outcome == Outcome::Failed).map(|failure| failure.message))
}
