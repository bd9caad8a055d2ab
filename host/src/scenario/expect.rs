//! Checks what a step expects.

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use serde_json::{Value, json};
use toml::Table;

use super::{file::Expectations, pattern, test_host::TestHost};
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

/// How many of a step's last runs a failure shows for each trigger.
const RUNS_SHOWN: usize = 5;

/// The id of each trigger's last run record before a step.
pub struct Baseline(HashMap<TriggerId, i64>);

impl Baseline {
    /// Notes where a step begins, and forgets the requests of earlier steps.
    pub async fn capture(test_host: &TestHost) -> Result<Self> {
        test_host.stubs.requests.lock().clear();
        let mut last = HashMap::new();
        for trigger in test_host.triggers().await? {
            let newest =
                store::run::list(&mut test_host.admin.host.db.read().await?, trigger.id, None, i64::MAX, 1).await?;
            last.extend(newest.first().map(|run| (trigger.id, run.id)));
        }
        Ok(Self(last))
    }

    /// Returns a trigger's run records since the baseline, the newest first.
    async fn runs_since(&self, test_host: &TestHost, trigger: TriggerId) -> Result<Vec<StoredRecord>> {
        let mut runs =
            store::run::list(&mut test_host.admin.host.db.read().await?, trigger, None, i64::MAX, u32::MAX).await?;
        if let Some(&last) = self.0.get(&trigger) {
            runs.retain(|run| run.id > last);
        }
        Ok(runs)
    }
}

impl Expectations {
    pub async fn check(&self, test_host: &TestHost, baseline: Baseline) -> Result<()> {
        let host = &test_host.admin.host;
        let mut mismatches = Vec::new();
        let mut compare = |place: String, patterns: &[Table], items: &[Value]| {
            if let Some(lines) = pattern::difference(patterns, items) {
                mismatches.push(format!("expect.{place} (- expected, + found){lines}"));
            }
        };
        for (table, patterns) in &self.rows {
            let columns = patterns.iter().flat_map(Table::keys).unique().cloned().collect_vec();
            let rows = raw::rows(&mut host.db.read().await?, table, &columns)
                .await
                .with_context(|| format!("expect.rows.{table}"))?;
            compare(format!("rows.{table}"), patterns, &rows);
        }
        for (trigger, patterns) in &self.tasks {
            let name = test_host.trigger_name(trigger);
            let stored = tasks::list(host, &name, Default::default(), TaskId(0), u32::MAX).await?;
            let unended = stored.iter().filter(|task| task.state != State::Spent);
            let unended = unended.map(|task| json!(task)).collect_vec();
            compare(format!("tasks.{trigger}"), patterns, &unended);
        }
        for (trigger, patterns) in &self.runs {
            let trigger_id = lookup::trigger(host, &test_host.trigger_name(trigger)).await?.id;
            let runs = baseline.runs_since(test_host, trigger_id).await?;
            let runs = runs.into_iter().map(|run| json!(Run::from(run))).collect_vec();
            compare(format!("runs.{trigger}"), patterns, &runs);
        }
        if let Some(patterns) = &self.requests {
            compare("requests".into(), patterns, &test_host.stubs.requests.lock());
        }
        for (table, &expected) in &self.count {
            let rows = raw::rows(&mut host.db.read().await?, table, &[])
                .await
                .with_context(|| format!("expect.count.{table}"))?;
            let found = rows.len();
            if found != expected {
                mismatches.push(format!("expect.count.{table}: expected {expected}, found {found}"));
            }
        }
        for trigger in test_host.triggers().await? {
            let runs = baseline.runs_since(test_host, trigger.id).await?;
            let has_failed = runs.iter().any(|run| !run.record.failures.is_empty());
            let is_expected = self.runs.contains_key(&trigger.name) || self.tasks.contains_key(&trigger.name);
            if has_failed && !is_expected {
                mismatches.push(format!(
                    "a task of `{}` has failed: if it should, say so with expect.runs or expect.tasks",
                    trigger.name
                ));
            }
        }
        if !mismatches.is_empty() {
            let now = test_host.clock().now();
            let last_runs = describe_last_runs(test_host, &baseline).await?;
            bail!("at {now:?}\n{}\n{last_runs}", mismatches.join("\n"));
        }
        Ok(())
    }
}

/// Describes what ran during a step, as a hint at why the step failed.
async fn describe_last_runs(test_host: &TestHost, baseline: &Baseline) -> Result<String> {
    let mut lines = Vec::new();
    for trigger in test_host.triggers().await? {
        let runs = baseline.runs_since(test_host, trigger.id).await?;
        for StoredRecord { id, record, .. } in runs.into_iter().take(RUNS_SHOWN) {
            let reason = record.failures.first().map(|failure| &failure.message).or(record.reason.as_ref());
            let texts = reason.into_iter().chain(&record.log);
            let details = texts.flat_map(|text| text.lines()).map(|line| format!("\n    {line}")).join("");
            let outcome = <&str>::from(record.outcome);
            let line = format!("\n  {:?} {} {outcome}{details}", record.started_at, trigger.name);
            lines.push((id, line));
        }
    }
    if lines.is_empty() {
        return Ok("nothing ran in this step".into());
    }
    let lines = lines.into_iter().sorted().map(|(_, line)| line).join("");
    Ok(format!("the last runs of this step:{lines}"))
}
