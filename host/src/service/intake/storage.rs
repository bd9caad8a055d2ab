//! Stores the events of several requests in one transaction, and recognises repeated requests.

use itertools::Itertools;

use super::request_memory::RequestMemory;
use crate::{
    db::{Conn, Purpose},
    domain::{
        id::TriggerId,
        invalid,
        task::event::{Event, IDS_KEPT},
        time::Timestamp,
        trigger::Trigger,
    },
    host::Host,
    protocol::intake::Receipt,
    service::{Error, Result},
    store,
    store::{idempotency, idempotency::Scope},
};

/// The events of one HTTP request.
pub struct Request {
    pub events: Vec<Event>,
    /// The key by which a repeat of the request is known, and the digest of its body.
    pub identity: Option<(String, String)>,
    /// The memory for the events, which may outlive a client that hangs up.
    pub _memory: RequestMemory,
}

/// Begins a transaction in which tasks may be added to a trigger, and returns it with the time at its start.
pub async fn begin(host: &Host, trigger: TriggerId) -> Result<(Conn, Timestamp)> {
    let mut tx = host.db.begin(Purpose::Intake).await?;
    let now = store::trigger::keep(&mut tx, trigger).await?;
    let now = now.ok_or_else(|| Error::NotFound("the trigger has just been removed".into()))?;
    Ok((tx, host.db.clock().observe(now)))
}

/// Checks that the trigger's team may store `more` tasks.
pub async fn check_team_quota(host: &Host, trigger: &Trigger, more: usize) -> Result<()> {
    let team = trigger.owner.team_id;
    let limit = host.config.limits.team_tasks;
    let count = async { store::team::stored_tasks(&mut host.db.read().await?, team).await };
    let is_admitted = host.quotas.of(team).admit_tasks(more as u64, 0, limit, count).await?;
    if !is_admitted {
        return Err(Error::Full(format!("the team is at its limit of {limit} stored tasks: send this again later")));
    }
    Ok(())
}

/// Answers a request for which there is no room. A repeat of a stored request needs none, and gets its receipt.
pub async fn repeat_or(host: &Host, trigger: TriggerId, request: &Request, refusal: Error) -> Result<Receipt> {
    let Some((key, digest)) = &request.identity else { return Err(refusal) };
    let conn = &mut host.db.read().await?;
    let known = idempotency::digests(conn, Scope::Request(trigger), vec![key], host.db.clock().now()).await?;
    if known.get(key) != Some(digest) {
        return Err(refusal);
    }
    Ok(Receipt { accepted: 0, duplicates: request.events.len() })
}

/// Stores the events of the requests that are new, and returns an answer for each request.
pub async fn commit(host: &Host, trigger: TriggerId, requests: &[Request]) -> Result<Vec<Result<Receipt>>> {
    let (mut tx, now) = begin(host, trigger).await?;
    let are_new = claim_keys(&mut tx, trigger, requests, now).await?;
    let mut events: Vec<&Event> = Vec::new();
    for (request, is_new) in requests.iter().zip(&are_new) {
        if matches!(is_new, Ok(true)) {
            events.extend(&request.events);
        }
    }
    let first_due = events.iter().map(|event| event.task.scheduled_at).min();
    let mut stored = store::queue::enqueue(&mut tx, trigger, &events, now).await?.into_iter();
    tx.commit().await?;
    if let Some(due) = first_due {
        host.signals.due(trigger, due);
    }
    let receipt = |(request, is_new): (&Request, Result<bool>)| {
        let size = request.events.len();
        let accepted = if is_new? { stored.by_ref().take(size).filter(|&stored| stored).count() } else { 0 };
        Ok(Receipt { accepted, duplicates: size - accepted })
    };
    Ok(requests.iter().zip(are_new).map(receipt).collect())
}

/// Claims the requests' idempotency keys, and tells of each request whether it is new or a repeat. One that reuses a
/// key for another body gets an error.
async fn claim_keys(
    tx: &mut Conn,
    trigger: TriggerId,
    requests: &[Request],
    now: Timestamp,
) -> Result<Vec<Result<bool>>> {
    let scope = Scope::Request(trigger);
    let identities = requests.iter().filter_map(|request| request.identity.as_ref());
    let claims = identities.map(|(key, digest)| (key.as_str(), Some(digest.as_str()))).collect_vec();
    let claimed = idempotency::claim(tx, scope, &claims, Some(now + IDS_KEPT), now).await?;
    let repeated = claims.iter().zip(&claimed).filter(|(_, is_new)| !**is_new).map(|((key, _), _)| *key).collect();
    let digests = idempotency::digests(tx, scope, repeated, now).await?;
    let mut claimed = claimed.into_iter();
    let is_new = |request: &Request| match &request.identity {
        None => Ok(true),
        Some(_) if claimed.next() == Some(true) => Ok(true),
        Some((key, digest)) if digests.get(key) == Some(digest) => Ok(false),
        Some((key, _)) => {
            Err(invalid!("the key `{key}` has been used for another body: give each request its own").into())
        }
    };
    Ok(requests.iter().map(is_new).collect())
}
