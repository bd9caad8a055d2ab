//! Finds out how triggers are doing.

use itertools::Itertools;

use super::{Host, Result, registry};
use crate::{
    domain::{
        health::{Health, Vitals},
        record::Outcome,
        task::State,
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
    vitals.failure = error_in(host, trigger, Outcome::Failed, vitals.failed_run).await?;
    let has_dead = vitals.tallies.iter().any(|tally| tally.state == State::Dead);
    vitals.death = error_in(host, trigger, Outcome::Dead, vitals.last_death.filter(|_| has_dead)).await?;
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

async fn error_in(host: &Host, trigger: &Trigger, outcome: Outcome, record: Option<i64>) -> Result<Option<String>> {
    let Some(id) = record else { return Ok(None) };
    let found = store::run::list(&mut host.db.read().await?, trigger.id, Some(outcome), id + 1, 1).await?;
    let mut failures = found.into_iter().flat_map(|stored| stored.record.failures);
    Ok(failures.find(|failure| failure.outcome == outcome).map(|failure| failure.message))
}
