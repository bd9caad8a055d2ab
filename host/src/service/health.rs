//! Finds out how triggers are doing.

use itertools::Itertools;

use super::{Host, Result, registry};
use crate::{
    domain::{
        health::{Health, Vitals},
        record::Outcome,
        trigger::Trigger,
    },
    store::{self, data::Watch},
};

/// Of one team's triggers, or of every team's.
pub async fn of_team(host: &Host, team: Option<&str>) -> Result<Vec<(Trigger, Health)>> {
    let triggers = store::trigger::of_team(&mut host.db.read().await?, team).await?;
    of(host, triggers).await
}

pub async fn of(host: &Host, triggers: Vec<Trigger>) -> Result<Vec<(Trigger, Health)>> {
    let ids = triggers.iter().map(|trigger| trigger.id).collect_vec();
    let mut stored = store::vitals::of(&mut host.db.read().await?, &ids).await?;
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
        let last = store::run::list(&mut host.db.read().await?, trigger.id, Some(Outcome::Failed), id + 1, 1).await?;
        vitals.failure = last.first().and_then(|last| last.record.error()).map(str::to_owned);
    }
    if !host.registry.is_tried(&trigger.owner) {
        return Ok(());
    }
    match registry::load(host, &trigger.owner).await {
        Ok(plugin) => {
            if let Ok(Some(watch)) = Watch::of(trigger, &plugin.reach.schema, host.db.clock().now()) {
                vitals.due_rows = watch.backlog(&mut host.db.read().await?, trigger.id).await.ok();
            }
        }
        Err(error) => vitals.problem = Some(error.to_string()),
    }
    Ok(())
}
