//! Checks what a step expects.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde_json::{Value, json};
use toml::Table;

use super::{file::Expectations, pattern, stage::Stage};
use crate::{
    domain::{
        id::{TaskId, TriggerId},
        task::State,
    },
    protocol::run::Run,
    service::{lookup, tasks},
    store,
    store::run::StoredRecord,
    tables::raw,
};

/// How many of a step's last runs a failure tells of.
const TOLD: usize = 5;

/// Each trigger's last record before a step.
pub struct Mark(HashMap<TriggerId, i64>);

impl Mark {
    pub async fn set(stage: &Stage) -> Result<Self> {
        stage.stubs.requests.lock().clear();
        let mut last = HashMap::new();
        for trigger in stage.triggers().await? {
            let newest =
                store::run::list(&mut stage.admin.host.db.read().await?, trigger.id, None, i64::MAX, 1).await?;
            last.extend(newest.first().map(|run| (trigger.id, run.id)));
        }
        Ok(Self(last))
    }

    /// The records since then, the newest first.
    async fn runs(&self, stage: &Stage, trigger: TriggerId) -> Result<Vec<StoredRecord>> {
        let mut runs =
            store::run::list(&mut stage.admin.host.db.read().await?, trigger, None, i64::MAX, u32::MAX).await?;
        runs.retain(|run| Some(&run.id) > self.0.get(&trigger));
        Ok(runs)
    }
}

impl Expectations {
    pub async fn check(&self, stage: &Stage, mark: Mark) -> Result<()> {
        let (host, mut wrong) = (&stage.admin.host, Vec::new());
        let mut compare = |place: String, patterns: &[Table], items: &[Value]| {
            wrong.extend(
                pattern::difference(patterns, items)
                    .map(|lines| format!("expect.{place} (- expected, + found){lines}")),
            );
        };
        for (table, patterns) in &self.rows {
            let columns = patterns.iter().flat_map(Table::keys).unique().cloned().collect_vec();
            let rows = raw::rows(&mut host.db.read().await?, table, &columns)
                .await
                .with_context(|| format!("expect.rows.{table}"))?;
            compare(format!("rows.{table}"), patterns, &rows);
        }
        for (trigger, patterns) in &self.tasks {
            let stored = tasks::list(host, &stage.name(trigger), Default::default(), TaskId(0), u32::MAX).await?;
            let unended = stored.iter().filter(|task| task.state != State::Spent);
            compare(format!("tasks.{trigger}"), patterns, &unended.map(|task| json!(task)).collect_vec());
        }
        for (trigger, patterns) in &self.runs {
            let runs = mark.runs(stage, lookup::trigger(host, &stage.name(trigger)).await?.id).await?;
            let runs = runs.into_iter().map(|run| json!(Run::from(run))).collect_vec();
            compare(format!("runs.{trigger}"), patterns, &runs);
        }
        if let Some(patterns) = &self.requests {
            compare("requests".into(), patterns, &stage.stubs.requests.lock());
        }
        for (table, &expected) in &self.count {
            let found = raw::rows(&mut host.db.read().await?, table, &[])
                .await
                .with_context(|| format!("expect.count.{table}"))?
                .len();
            wrong.extend(
                (found != expected).then(|| format!("expect.count.{table}: expected {expected}, found {found}")),
            );
        }
        for trigger in stage.triggers().await? {
            let has_failed = mark.runs(stage, trigger.id).await?.iter().any(|run| !run.record.failures.is_empty());
            if has_failed && !self.runs.contains_key(&trigger.name) && !self.tasks.contains_key(&trigger.name) {
                wrong.push(format!(
                    "a task of `{}` has failed: if it should, say so with expect.runs or expect.tasks",
                    trigger.name
                ));
            }
        }
        if !wrong.is_empty() {
            bail!("at {:?}\n{}\n{}", stage.clock().now(), wrong.join("\n"), story(stage, &mark).await?);
        }
        Ok(())
    }
}

/// What ran during a step, as a hint at why it went wrong.
async fn story(stage: &Stage, mark: &Mark) -> Result<String> {
    let mut lines = Vec::new();
    for trigger in stage.triggers().await? {
        for StoredRecord { id, record, .. } in mark.runs(stage, trigger.id).await?.into_iter().take(TOLD) {
            let reason = record.failures.first().map(|failure| &failure.message).or(record.reason.as_ref());
            let details =
                reason.into_iter().chain(&record.log).flat_map(|text| text.lines()).map(|line| format!("\n    {line}"));
            lines.push((
                id,
                format!(
                    "\n  {:?} {} {}{}",
                    record.started_at,
                    trigger.name,
                    <&str>::from(record.outcome),
                    details.format("")
                ),
            ));
        }
    }
    let lines = lines.into_iter().sorted().map(|(_, line)| line).join("");
    Ok(if lines.is_empty() { "nothing ran in this step".into() } else { format!("the last runs of this step:{lines}") })
}
