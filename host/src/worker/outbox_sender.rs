//! Sends an outbox's messages. It stands where a guest would, and its run has no effects to roll back.

use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use http::{HeaderValue, header};
use reqwest::Response;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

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
const MAX_SEQUENCE_TIME: Duration = Duration::from_secs(1);
/// How long a run waits for an answer's body.
const BODY_TIMEOUT: Duration = Duration::from_secs(1);
/// How much of a refusal's body goes on record.
const QUOTED_BYTES: usize = 300;

pub struct OutboxSender<'a> {
    pub run: &'a Run,
    pub plugin: &'a BoundPlugin,
    /// Ends the run without blaming a message.
    pub cancel: &'a CancellationToken,
}

/// Which messages must be sent one after another.
#[derive(PartialEq, Eq, Hash)]
enum Sequence {
    Key(String),
    /// The message with this index has no key, and waits for no other.
    Alone(usize),
}

impl Sequence {
    fn of(index: usize, task: &Task) -> Self {
        task.key.clone().map_or(Self::Alone(index), Self::Key)
    }
}

impl OutboxSender<'_> {
    /// Sends the messages of one key in order, and all others at once.
    pub async fn deliver(&self) -> RunResult {
        let mut endings = vec![Ending::Unfinished; self.run.tasks.len()];
        let mut sequences: HashMap<Sequence, Vec<(&Task, &mut Ending)>> = HashMap::new();
        for (index, (task, ending)) in self.run.tasks.iter().zip(&mut endings).enumerate() {
            sequences.entry(Sequence::of(index, task)).or_default().push((task, ending));
        }
        let started = Instant::now();
        let mut sending = Vec::with_capacity(sequences.len());
        for messages in sequences.into_values() {
            sending.push(self.send_in_order(messages, started));
        }
        self.cancel.run_until_cancelled(join_all(sending)).await;
        RunResult::ended(endings)
    }

    /// Sends messages and notes how each has ended, until one fails or the time is up.
    async fn send_in_order(&self, messages: Vec<(&Task, &mut Ending)>, started: Instant) {
        for (task, ending) in messages {
            *ending = self.attempt(task).await;
            if *ending != Ending::Done || started.elapsed() > MAX_SEQUENCE_TIME {
                break;
            }
        }
    }

    async fn attempt(&self, task: &Task) -> Ending {
        let limit = self.run.trigger.policy().timeout;
        let reason = match tokio::time::timeout(limit.duration(), self.send(task)).await {
            Ok(Ok(ending)) => return ending,
            Ok(Err(Invalid(reason))) => reason,
            Err(_) => format!("there was no answer within {limit}"),
        };
        Ending::Failed(Failure::retry(self.plugin.values.mask(reason)))
    }

    async fn send(&self, task: &Task) -> Result<Ending, Invalid> {
        let Run { trigger, clock, .. } = self.run;
        let values = &self.plugin.values;
        let payload = task.payload.as_deref().unwrap_or_default();
        let message: Message =
            serde_json::from_str(payload).map_err(|error| invalid!("the stored message is unreadable: {error}"))?;

        let (mut head, body) = message.into_request(values)?.into_parts();
        let id = self.plugin.deployment.idempotency_key(trigger, task);
        let id_header = HeaderValue::from_str(&id).expect("it is hexadecimal");
        head.headers.entry("idempotency-key").or_insert(id_header);
        traces::pass_on(task, &mut head.headers);
        if let Some(keys) = values.signing_keys(&trigger.name) {
            keys.sign(&mut head.headers, &id, clock.now(), &body);
        }

        let mut response = self.plugin.outlet.send(http::Request::from_parts(head, body)).await?;
        // The body is read far enough for a secret that starts in the quoted part to be there whole, and so be masked.
        // Reading also frees the connection.
        let reading = egress::read_up_to(&mut response, settings::MAX_BYTES * 4);
        let body = match tokio::time::timeout(BODY_TIMEOUT, reading).await {
            Ok(Ok(body)) => body,
            Ok(Err(_)) | Err(_) => Vec::new(),
        };
        if response.status().is_success() {
            return Ok(Ending::Done);
        }
        Ok(Ending::Failed(self.refusal(&response, &body)))
    }

    /// The failure of a message whose receiver has answered with anything but success.
    fn refusal(&self, response: &Response, body: &[u8]) -> Failure {
        let status = response.status();
        let detail = match redirect_origin(response) {
            Some(origin) => format!("(to {origin}, which a message follows only for 307 and 308)"),
            None => {
                let text = String::from_utf8_lossy(body).into_owned();
                excerpt(&self.plugin.values.mask(text), QUOTED_BYTES)
            }
        };
        let retry_after = response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
        let wait = retry_after.and_then(|value| message::retry_after(value, self.run.clock.now()));
        let kind = wait.map_or(FailureKind::Retry(None), FailureKind::RetryNoSooner);
        Failure::new(kind, format!("the receiver answered {status} {detail}").trim_end())
    }
}

/// The origin to which a redirect points. The rest of its URL is left out, because that may hold a secret.
fn redirect_origin(response: &Response) -> Option<Origin> {
    if !response.status().is_redirection() {
        return None;
    }
    let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
    let url = response.url().join(location).ok()?;
    Some(Origin::of(&url))
}
