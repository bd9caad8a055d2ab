//! Finds out how triggers are doing.

use itertools::Itertools;

use super::{Host, Result, registry};
use crate::{
    capability::WAITING,
    domain::{
        health::{Health, Vitals},
        id::TaskId,
        record::Outcome,
        task::State,
        trigger::Trigger,
    },
    store::{
        self,
        data::{self, Schema, Watch},
        task::Choice,
    },
};

/// Of one team's triggers, or of every team's.
pub async fn of_team(host: &Host, team: Option<&str>) -> Result<Vec<(Trigger, Health)>> {
    let triggers = store::trigger::of_team(&mut host.db.read().await?, team).await?;
    of(host, triggers).await
}

pub async fn of(host: &Host, triggers: Vec<Trigger>) -> Result<Vec<(Trigger, Health)>> {
    let ids = triggers.iter().map(|trigger| trigger.id).collect_vec();
    let mut stored = store::vitals::of(&mut host.db.read().await?, &ids, host.db.clock().now()).await?;
    let mut all = Vec::new();
    for trigger in triggers {
        let mut vitals = stored.remove(&trigger.id).unwrap_or_default();
        complete(host, &trigger, &mut vitals).await?;
        let health = vitals.judge(&trigger, host.db.clock().now());
        all.push((trigger, health));
    }
    Ok(all)
}

/// Adds what takes a statement of its own, or the plugin. It does not wait for one that is being compiled.
async fn complete(host: &Host, trigger: &Trigger, vitals: &mut Vitals) -> Result<()> {
    if let Some(id) = vitals.failed_run {
        vitals.failure = failure_in(host, trigger, id).await?;
    }
    if !host.registry.is_tried(&trigger.owner) {
        return Ok(());
    }
    let plugin = match registry::load(host, &trigger.owner).await {
        Ok(plugin) => plugin,
        Err(error) => {
            vitals.problem = Some(error.to_string());
            return Ok(());
        }
    };
    match look_at_tables(host, trigger, &plugin.reach.schema, vitals).await {
        Err(data::Error::Database(error)) if error.is_transient() => {}
        Err(error) => vitals.problem = Some(error.to_string()),
        Ok(()) => {}
    }
    Ok(())
}

async fn look_at_tables(host: &Host, trigger: &Trigger, schema: &Schema, vitals: &mut Vitals) -> data::Result<()> {
    if let Some(watch) = Watch::of(trigger, schema, host.db.clock().now())? {
        let conn = &mut host.db.read().await?;
        vitals.due_rows = Some(watch.backlog(conn, trigger.id).await?);
        vitals.unreadable = watch.unreadable(conn).await?;
    }
    if !schema.problems().is_empty() {
        let waiting = Choice { state: Some(State::Pending), error: Some(WAITING), ..Choice::default() };
        let first = store::task::list(&mut host.db.read().await?, trigger.id, waiting, TaskId(0), 1).await?.pop();
        vitals.problem = first.and_then(|task| task.standing.error);
    }
    Ok(())
}

/// The error with which a task has failed for good in this record.
async fn failure_in(host: &Host, trigger: &Trigger, record: i64) -> Result<Option<String>> {
    let found = store::run::list(&mut host.db.read().await?, trigger.id, Some(Outcome::Failed), record + 1, 1).await?;
    let mut failures = found.into_iter().flat_map(|stored| stored.record.failures);
    Ok(failures.find(|failure| failure.outcome == Outcome::Failed).map(|failure| failure.message))
}
