//! Sends an outbox's messages. It stands where a guest would, and its run has no effects to roll back.

use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderValue, header};
use itertools::Itertools;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::result::RunResult;
use crate::{
    domain::{
        Invalid,
        access::origin::Origin,
        excerpt, invalid,
        plugin::settings,
        task::{
            Task,
            decision::{Ending, Failure, FailureKind},
            message,
            message::Message,
        },
    },
    egress,
    run::{BoundPlugin, Run},
    telemetry::traces,
};

/// How long a run goes on to a key's next message. What has been sent is then put on record.
const ROUND: Duration = Duration::from_secs(1);
/// How much of a refusal's body goes on record.
const QUOTED_BYTES: usize = 300;

pub struct OutboxSender<'a> {
    pub run: &'a Run,
    pub bound: &'a BoundPlugin,
    /// Ends the run without blaming a message.
    pub abort: &'a CancellationToken,
}

impl OutboxSender<'_> {
    /// Sends the messages of one key in order, and all others at once.
    pub async fn deliver(&self) -> RunResult {
        let mut endings = vec![Ending::Unfinished; self.run.tasks.len()];
        let line = |(index, (task, _)): &(usize, (&Task, _))| task.key.clone().ok_or(*index);
        let lines = self.run.tasks.iter().zip(&mut endings).enumerate().into_group_map_by(line);
        let started = Instant::now();
        let rounds = lines.into_values().map(async |line| {
            for (_, (task, ending)) in line {
                *ending = self.attempt(task).await;
                if *ending != Ending::Done || started.elapsed() > ROUND {
                    break;
                }
            }
        });
        self.abort.run_until_cancelled(join_all(rounds)).await;
        RunResult::ended(endings)
    }

    async fn attempt(&self, task: &Task) -> Ending {
        let limit = self.run.trigger.policy().timeout;
        let sent = tokio::time::timeout(limit.duration(), self.send(task)).await;
        sent.unwrap_or_else(|_| Err(invalid!("there was no answer within {limit}")))
            .unwrap_or_else(|Invalid(reason)| Ending::Failed(Failure::retry(self.bound.values.mask(reason))))
    }

    async fn send(&self, task: &Task) -> Result<Ending, Invalid> {
        let (Run { trigger, clock, .. }, values) = (self.run, &self.bound.values);
        let message: Message = serde_json::from_str(task.payload.as_deref().unwrap_or_default())
            .map_err(|error| invalid!("the stored message is unreadable: {error}"))?;
        let (mut head, body) = message.into_request(values)?.into_parts();
        let id = self.bound.deployment.idempotency_key(trigger, task);
        head.headers.entry("idempotency-key").or_insert(HeaderValue::from_str(&id).expect("it is hexadecimal"));
        traces::pass_on(task, &mut head.headers);
        if let Some(keys) = values.signing_keys(&trigger.name) {
            keys.sign(&mut head.headers, &id, clock.now(), &body);
        }

        let mut response = self.bound.outlet.send(http::Request::from_parts(head, body)).await?;
        let status = response.status();
        // Far enough for a secret that starts in the quoted part to be there whole. Reading also frees the connection.
        let body = egress::read_up_to(&mut response, settings::MAX_BYTES * 4);
        let body = tokio::time::timeout(ROUND, body).await.ok().and_then(Result::ok).unwrap_or_default();
        if status.is_success() {
            return Ok(Ending::Done);
        }
        let quoted = excerpt(&values.mask(String::from_utf8_lossy(&body).into_owned()), QUOTED_BYTES);
        let wait = response
            .headers()
            .get(header::RETRY_AFTER)
            .and_then(|value| message::retry_after(value.to_str().ok()?, clock.now()));
        let quoted = match response.headers().get(header::LOCATION).and_then(|place| origin_of(response.url(), place)) {
            Some(origin) if status.is_redirection() => {
                format!("(to {origin}, which a message follows only for 307 and 308)")
            }
            _ => quoted,
        };
        let kind = wait.map_or(FailureKind::Retry(None), FailureKind::RetryNoSooner);
        Ok(Ending::Failed(Failure::new(kind, format!("the receiver answered {status} {quoted}").trim_end())))
    }
}

/// The rest of a URL may hold a secret.
fn origin_of(base: &Url, location: &HeaderValue) -> Option<Origin> {
    Some(Origin::of(&base.join(location.to_str().ok()?).ok()?))
}
