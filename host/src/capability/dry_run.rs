//! A run that never commits, and what it would have done.

use super::Session;
use crate::{
    domain::{task::message::Message, time::Timestamp, trigger::Source},
    run::Abort,
    tables::{RowChange, RowDiff},
};

/// What a session keeps track of during a dry run.
#[derive(Default)]
pub struct DryRunState {
    pub(super) refuses_http: bool,
    /// This prefix goes before each task's idempotency key, so that no receiver takes the real run for a repeat.
    pub(super) key_prefix: &'static str,
    pub met_checkpoint: bool,
    pub(super) row_diff: RowDiff,
    pub(super) functions: Vec<String>,
    /// The name and the plan of each query or job that has run, if plans are wanted.
    pub plans: Option<Vec<(String, Vec<String>)>>,
}

/// What a commit of the run would have made lasting.
#[derive(Debug, Default)]
pub struct Effects {
    /// The first thousand rows that were written.
    pub rows: Vec<RowChange>,
    pub rows_left_out: usize,
    /// The functions that were called. What they change is not among the rows.
    pub functions: Vec<String>,
    pub tasks: Vec<FollowUp>,
    pub messages: Vec<Outgoing>,
}

#[derive(Debug)]
pub struct FollowUp {
    pub trigger: String,
    pub key: Option<String>,
    /// `None` for a timer that is cancelled.
    pub at: Option<Timestamp>,
    pub payload: Option<String>,
}

/// A message for an outbox. A setting shows in it as its name in braces.
#[derive(Debug)]
pub struct Outgoing {
    pub outbox: String,
    pub method: String,
    pub url: String,
    pub body: String,
}

impl DryRunState {
    pub fn dry(may_call_http: bool, explains: bool) -> Self {
        Self { refuses_http: !may_call_http, key_prefix: "dry-run-", plans: explains.then(Vec::new), ..Self::default() }
    }
}

impl Session {
    /// Whether a dry run wants plans, and has none for this query or job yet.
    pub fn wants_plan(&self, name: &str) -> bool {
        let plans = self.dry_run.as_ref().and_then(|dry_run| dry_run.plans.as_ref());
        plans.is_some_and(|plans| plans.iter().all(|(known, _)| known != name))
    }

    pub fn note_plan(&mut self, name: String, lines: Vec<String>) {
        let lines = lines.into_iter().map(|line| self.tx.plugin.values.mask(line)).collect();
        if let Some(DryRunState { plans: Some(plans), .. }) = &mut self.dry_run {
            plans.push((name, lines));
        }
    }

    /// Checks what a commit would check, and tells what it would make lasting.
    pub async fn effects(&mut self, state: DryRunState) -> Result<Effects, Abort> {
        let DryRunState { row_diff, functions, .. } = state;
        let plugin = self.tx.plugin.clone();
        let mask = |text: String| plugin.values.mask(text);
        let mut outside = self.tx.db.read().await?;
        let tx = self.tx.conn().await?;
        tx.check_deferred().await?;
        let mut effects = Effects { rows_left_out: row_diff.left_out, functions, ..Effects::default() };
        effects.rows = row_diff.changes(tx, &mut outside, &plugin.schema, mask).await?;

        for (id, key, task) in self.tx.take_follow_ups().into_list() {
            let target = plugin.triggers.iter().find(|(_, (known, _))| *known == id);
            let (name, (_, source)) = target.expect("the run has named it");
            let at = task.as_ref().map(|task| task.scheduled_at);
            let payload = task.and_then(|task| task.payload);
            if *source == Source::Outbox
                && let Some(payload) = &payload
                && let Ok(Message { method, url, body, .. }) = serde_json::from_str::<Message>(payload)
            {
                let url = url.iter().map(ToString::to_string).collect();
                effects.messages.push(Outgoing { outbox: name.clone(), method, url, body });
            } else {
                let key = key.map(mask);
                let payload = payload.map(mask);
                effects.tasks.push(FollowUp { trigger: name.clone(), key, at, payload });
            }
        }
        Ok(effects)
    }
}
