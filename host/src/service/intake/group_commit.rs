//! Stores the events of requests. Those that arrive while a queue's commits are under way share its next.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::{
    sync::{RwLock, Semaphore, oneshot},
    time::Instant,
};

use super::request_memory::RequestMemory;
use crate::{
    db,
    db::{Conn, Purpose},
    domain::{
        id::TriggerId,
        invalid,
        task::event::{Event, IDS_KEPT},
        time::Timestamp,
        trigger::Trigger,
    },
    host::Host,
    quota::QuotaCounter,
    service::{Error, Result},
    store,
    store::{idempotency, idempotency::Scope},
};

/// A commit takes further requests until it has so many events.
const GROUP: usize = 10_000;
/// So that the database works on one while the next is on its way.
const COMMITS_AT_ONCE: usize = 2;
/// How long a request may wait for a transaction of the application's.
const PATIENCE: Duration = Duration::from_secs(5);

/// The requests that are waiting for each queue. Clones share them.
#[derive(Clone, Default)]
pub struct GroupCommit(Arc<Mutex<HashMap<TriggerId, Arc<Line>>>>);

pub struct Request {
    pub events: Vec<Event>,
    /// The key by which a repeat of the request is known, and the digest of its body.
    pub identity: Option<(String, String)>,
    /// For the events, which may outlive a client that hangs up.
    pub memory: RequestMemory,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Receipt {
    accepted: usize,
    /// Events that the queue has had before, and has dropped.
    duplicates: usize,
}

/// A request goes back with its answer, so that it can be tried again.
type Waiting = (Request, oneshot::Sender<(Request, Result<Receipt>)>);

struct Line {
    waiting: Mutex<VecDeque<Waiting>>,
    turns: Semaphore,
    counter: tokio::sync::Mutex<QuotaCounter>,
    /// Each commit shares it. A count takes it whole, or it could not tell which events it has seen.
    committing: RwLock<()>,
}

impl Default for Line {
    fn default() -> Self {
        let (waiting, counter, committing) = Default::default();
        Self { waiting, turns: Semaphore::new(COMMITS_AT_ONCE), counter, committing }
    }
}

/// Returns once the events are durable.
pub async fn submit(queues: &GroupCommit, host: &Arc<Host>, trigger: Trigger, request: Request) -> Result<Receipt> {
    let line = Arc::clone(queues.0.lock().entry(trigger.id).or_default());
    let (reply, replied) = oneshot::channel();
    line.waiting.lock().push_back((request, reply));
    let (id, began, shared) = (trigger.id, Instant::now(), Arc::clone(host));
    // A task of its own, so that a client which hangs up cannot cancel the commit of others.
    tokio::spawn(async move { line.serve(&shared, &trigger).await });
    let (request, answer) = replied.await.map_err(|_| Error::Internal("the commit was cut short".into()))?;
    // Any of a commit's requests may be the one that has met a lock or been refused, so each goes on alone.
    let requests = &[request];
    let alone = || async { commit(host, id, requests).await?.remove(0) };
    let answer = match answer {
        Err(Error::Database(error)) if !error.is_transient() => alone().await,
        other => other,
    };
    patiently(began, answer, alone).await
}

/// A transaction in which tasks may be added to a trigger, and the time at its start.
pub async fn begin(host: &Host, trigger: TriggerId) -> Result<(Conn, Timestamp)> {
    let mut tx = host.db.begin(Purpose::Intake).await?;
    let now = store::trigger::keep(&mut tx, trigger).await?;
    let now = now.ok_or_else(|| Error::NotFound("the trigger has just been removed".into()))?;
    Ok((tx, host.db.clock().observe(now)))
}

/// Tries again while the `answer` is that a lock was in the way. It holds no connection meanwhile.
pub async fn patiently<T, F: Future<Output = Result<T>>>(
    began: Instant,
    mut answer: Result<T>,
    attempt: impl Fn() -> F,
) -> Result<T> {
    while matches!(answer, Err(Error::Database(db::Error::Conflict(_)))) && began.elapsed() < PATIENCE {
        tokio::time::sleep(began.elapsed() / 4).await;
        answer = attempt().await;
    }
    answer
}

impl Line {
    /// Commits the requests at the front. Each request calls this once, so none is left behind.
    async fn serve(&self, host: &Host, trigger: &Trigger) {
        let _turn = self.turns.acquire().await;
        let mut counter = self.counter.lock().await;
        let (mut requests, mut replies, mut events) = (Vec::new(), Vec::new(), 0);
        while events < GROUP
            && let Some((request, reply)) = self.next()
        {
            match self.make_room(host, &mut counter, trigger, events, request.events.len()).await {
                Ok(()) => {
                    events += request.events.len();

                    requests.push(request);
                    replies.push(reply);
                }
                Err(refusal) => {
                    let answer = repeat_or(host, trigger.id, &request, refusal).await;
                    let _ = reply.send((request, answer));
                }
            }
        }
        let _committing = self.committing.read().await;
        drop(counter);
        if requests.is_empty() {
            return;
        }
        let receipts = commit(host, trigger.id, &requests)
            .await
            .unwrap_or_else(|error| replies.iter().map(|_| Err(error.clone())).collect());

        for (reply, answer) in replies.into_iter().zip(requests.into_iter().zip(receipts)) {
            let _ = reply.send(answer);
        }
    }

    fn next(&self) -> Option<Waiting> {
        self.waiting.lock().pop_front()
    }

    /// Checks that `more` events fit beside those that are stored and those that are `promised` a place.
    async fn make_room(
        &self,
        host: &Host,
        counter: &mut QuotaCounter,
        trigger: &Trigger,
        promised: usize,
        more: usize,
    ) -> Result<()> {
        let limit = trigger.policy().depth;
        if more > limit as usize {
            return Err(Error::TooLarge(format!(
                "the queue holds {limit} events at the most, and the request has {more}"
            )));
        }
        let count = async {
            let _alone = self.committing.write().await;
            store::queue::depth(&mut host.db.read().await?, trigger.id, limit).await
        };
        match counter.admit(more as u64, promised as u64, limit.into(), count).await? {
            true => afford(host, trigger, more).await,
            false => Err(Error::Full(format!("the queue is at its depth of {limit} events: send these again later"))),
        }
    }
}

/// Checks that the trigger's team may store `more` tasks.
pub async fn afford(host: &Host, trigger: &Trigger, more: usize) -> Result<()> {
    let (team, limit) = (trigger.owner.team_id, host.config.limits.team_tasks);
    let count = async { store::team::stored_tasks(&mut host.db.read().await?, team).await };
    match host.quotas.of(team).admit_tasks(more as u64, 0, limit, count).await? {
        true => Ok(()),
        false => Err(Error::Full(format!("the team is at its limit of {limit} stored tasks: send this again later"))),
    }
}

/// A request that has been stored before needs no room.
async fn repeat_or(host: &Host, trigger: TriggerId, request: &Request, refusal: Error) -> Result<Receipt> {
    let Some((key, digest)) = &request.identity else { return Err(refusal) };
    let known =
        idempotency::digests(&mut host.db.read().await?, Scope::Request(trigger), vec![key], host.db.clock().now())
            .await?;
    (known.get(key) == Some(digest)).then_some(Receipt { accepted: 0, duplicates: request.events.len() }).ok_or(refusal)
}

async fn commit(host: &Host, trigger: TriggerId, requests: &[Request]) -> Result<Vec<Result<Receipt>>> {
    let (mut tx, now) = begin(host, trigger).await?;
    let are_new = sort_out(&mut tx, trigger, requests, now).await?;
    let sizes = requests.iter().map(|request| request.events.len()).collect_vec();
    let new = requests.iter().zip(&are_new).filter(|(_, is_new)| matches!(is_new, Ok(true)));
    let events = new.flat_map(|(request, _)| &request.events).collect_vec();
    let due = events.iter().map(|event| event.task.scheduled_at).min();
    let mut stored = store::queue::enqueue(&mut tx, trigger, &events, now).await?.into_iter();
    tx.commit().await?;
    if let Some(due) = due {
        host.signals.due(trigger, due);
    }
    let receipt = |(size, is_new): (usize, Result<bool>)| {
        let accepted = if is_new? { stored.by_ref().take(size).filter(|&stored| stored).count() } else { 0 };
        Ok(Receipt { accepted, duplicates: size - accepted })
    };
    Ok(sizes.into_iter().zip(are_new).map(receipt).collect())
}

/// Tells of each request whether it is new or a repeat. One that reuses a key for another body is neither.
async fn sort_out(
    tx: &mut Conn,
    trigger: TriggerId,
    requests: &[Request],
    now: Timestamp,
) -> Result<Vec<Result<bool>>> {
    let identities = requests.iter().filter_map(|request| request.identity.as_ref());
    let (scope, claims) =
        (Scope::Request(trigger), identities.map(|(key, digest)| (key.as_str(), Some(digest.as_str()))).collect_vec());
    let claimed = idempotency::claim(tx, scope, &claims, Some(now + IDS_KEPT), now).await?;
    let repeated = claims.iter().zip(&claimed).filter(|(_, is_new)| !**is_new).map(|((key, _), _)| *key).collect();
    let (digests, mut claimed) = (idempotency::digests(tx, scope, repeated, now).await?, claimed.into_iter());
    let sort = |request: &Request| match &request.identity {
        None => Ok(true),
        Some(_) if claimed.next() == Some(true) => Ok(true),
        Some((key, digest)) if digests.get(key) == Some(digest) => Ok(false),
        Some((key, _)) => {
            Err(invalid!("the key `{key}` has been used for another body: give each request its own").into())
        }
    };
    Ok(requests.iter().map(sort).collect())
}
