//! Stores the events of requests. Those that arrive while a queue's commits are under way share its next.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use itertools::izip;
use parking_lot::Mutex;
use tokio::{
    sync::{RwLock, Semaphore, oneshot},
    time::Instant,
};

use super::{storage, storage::Request};
use crate::{
    domain::{id::TriggerId, trigger::Trigger},
    host::Host,
    protocol::intake::Receipt,
    quota::QuotaCounter,
    service::{Error, Result, retry},
    store,
};

/// A commit takes further requests until it has so many events.
const GROUP_EVENTS: usize = 10_000;
/// A queue has several commits under way, so that the database works on one while the next is being sent.
const COMMITS_AT_ONCE: usize = 2;

/// The requests that are waiting for each queue. Clones share them.
#[derive(Clone, Default)]
pub struct GroupCommit(Arc<Mutex<HashMap<TriggerId, Arc<QueueWriter>>>>);

/// A request goes back with its answer, so that it can be tried again.
type Waiting = (Request, oneshot::Sender<(Request, Result<Receipt>)>);

/// The waiting requests of one queue, and its commits.
struct QueueWriter {
    waiting: Mutex<VecDeque<Waiting>>,
    commit_slots: Semaphore,
    counter: tokio::sync::Mutex<QuotaCounter>,
    /// Commits share this lock. A count of the queue takes it alone, or it could not tell which events it has seen.
    committing: RwLock<()>,
}

impl Default for QueueWriter {
    fn default() -> Self {
        Self {
            waiting: Mutex::default(),
            commit_slots: Semaphore::new(COMMITS_AT_ONCE),
            counter: tokio::sync::Mutex::default(),
            committing: RwLock::default(),
        }
    }
}

/// Stores a request's events, and returns once they are durable.
pub async fn submit(queues: &GroupCommit, host: &Arc<Host>, trigger: Trigger, request: Request) -> Result<Receipt> {
    let writer = Arc::clone(queues.0.lock().entry(trigger.id).or_default());
    let (reply, replied) = oneshot::channel();
    writer.waiting.lock().push_back((request, reply));
    let id = trigger.id;
    let began = Instant::now();
    let shared_host = Arc::clone(host);
    // The commit has a task of its own, so that a client which hangs up cannot cancel it for the others.
    tokio::spawn(async move { writer.commit_group(&shared_host, &trigger).await });
    let (request, answer) = replied.await.map_err(|_| Error::Internal("the commit was cut short".into()))?;
    // Any of a commit's requests may be the one that has met a lock or been refused, so each goes on alone.
    let requests = &[request];
    let alone = || async { storage::commit(host, id, requests).await?.remove(0) };
    let answer = match answer {
        Err(Error::Database(error)) if !error.is_transient() => alone().await,
        other => other,
    };
    retry::resume(began, answer, alone).await
}

impl QueueWriter {
    /// Commits the requests at the front. Each request calls this once, so none is left behind.
    async fn commit_group(&self, host: &Host, trigger: &Trigger) {
        let _slot = self.commit_slots.acquire().await;
        let mut counter = self.counter.lock().await;
        let mut requests = Vec::new();
        let mut replies = Vec::new();
        let mut events = 0;
        while events < GROUP_EVENTS
            && let Some((request, reply)) = self.next()
        {
            match self.check_room(host, &mut counter, trigger, events, request.events.len()).await {
                Ok(()) => {
                    events += request.events.len();
                    requests.push(request);
                    replies.push(reply);
                }
                Err(refusal) => {
                    let answer = storage::repeat_or(host, trigger.id, &request, refusal).await;
                    let _ = reply.send((request, answer));
                }
            }
        }
        let _committing = self.committing.read().await;
        drop(counter);
        if requests.is_empty() {
            return;
        }
        let answers = match storage::commit(host, trigger.id, &requests).await {
            Ok(answers) => answers,
            Err(error) => requests.iter().map(|_| Err(error.clone())).collect(),
        };
        for (reply, request, answer) in izip!(replies, requests, answers) {
            let _ = reply.send((request, answer));
        }
    }

    fn next(&self) -> Option<Waiting> {
        self.waiting.lock().pop_front()
    }

    /// Checks that `more` events fit beside those that are stored and those that are `promised` a place.
    async fn check_room(
        &self,
        host: &Host,
        counter: &mut QuotaCounter,
        trigger: &Trigger,
        promised: usize,
        more: usize,
    ) -> Result<()> {
        let limit = trigger.policy().depth;
        if more > limit as usize {
            let message = format!("the queue holds {limit} events at the most, and the request has {more}");
            return Err(Error::TooLarge(message));
        }
        let count = async {
            let _alone = self.committing.write().await;
            store::queue::depth(&mut host.db.read().await?, trigger.id, limit).await
        };
        let is_admitted = counter.admit(more as u64, promised as u64, limit.into(), count).await?;
        if !is_admitted {
            return Err(Error::Full(format!("the queue is at its depth of {limit} events: send these again later")));
        }
        storage::check_team_quota(host, trigger, more).await
    }
}
