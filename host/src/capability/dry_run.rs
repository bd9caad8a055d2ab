//! A run that never commits, and what it would have done.

use serde::Serialize;
use utoipa::ToSchema;

use super::Session;
use crate::{
    domain::{
        task::{Task, message::Message},
        time::Timestamp,
        trigger::Source,
    },
    run::Abort,
    tables::{RowChange, RowDiff},
};

#[derive(Default)]
pub struct DryRunState {
    pub(super) refuses_http: bool,
    /// It goes before each task's idempotency key, so that no receiver takes the real run for a repeat.
    pub(super) key_prefix: &'static str,
    pub met_checkpoint: bool,
    pub(super) row_diff: RowDiff,
    pub(super) functions: Vec<String>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Effects {
    /// The first thousand that were written.
    pub rows: Vec<RowChange>,
    pub rows_left_out: usize,
    /// Those that were called. What they change is not among the rows.
    pub functions: Vec<String>,
    pub tasks: Vec<FollowUp>,
    pub messages: Vec<Outgoing>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct FollowUp {
    pub trigger: String,
    pub key: Option<String>,
    /// Null for a timer that is cancelled.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub at: Option<Timestamp>,
    pub payload: Option<String>,
}

/// A setting shows as its name in braces.
#[derive(Debug, Serialize, ToSchema)]
pub struct Outgoing {
    pub outbox: String,
    pub method: String,
    pub url: String,
    pub body: String,
}

impl DryRunState {
    pub fn dry(may_call_http: bool) -> Self {
        Self { refuses_http: !may_call_http, key_prefix: "dry-run-", ..Self::default() }
    }
}

impl Session {
    /// Checks what a commit would check, and tells what it would make lasting.
    pub async fn effects(&mut self, DryRunState { row_diff, functions, .. }: DryRunState) -> Result<Effects, Abort> {
        let (plugin, mut outside) = (self.tx.plugin.clone(), self.tx.db.read().await?);
        let tx = self.tx.conn().await?;
        tx.check_deferred().await?;
        let mut effects = Effects { rows_left_out: row_diff.left_out, functions, ..Effects::default() };
        effects.rows = row_diff.changes(tx, &mut outside, &plugin.schema, |text| plugin.values.mask(text)).await?;

        for (id, key, task) in self.tx.take_follow_ups().into_list() {
            let (name, (_, source)) =
                plugin.triggers.iter().find(|(_, (known, _))| *known == id).expect("the run has named it");
            let (at, payload) = task.map(|Task { scheduled_at, payload, .. }| (scheduled_at, payload)).unzip();
            let payload = payload.flatten();
            match payload.as_deref().filter(|_| *source == Source::Outbox).map(serde_json::from_str::<Message>) {
                Some(Ok(Message { method, url, body, .. })) => {
                    effects.messages.push(Outgoing {
                        outbox: name.clone(),
                        method,
                        url: url.iter().map(ToString::to_string).collect(),
                        body,
                    });
                }
                _ => {
                    let [key, payload] = [key, payload].map(|text| text.map(|text| plugin.values.mask(text)));
                    effects.tasks.push(FollowUp { trigger: name.clone(), key, at, payload });
                }
            }
        }
        Ok(effects)
    }
}
