//! Hands workers to triggers, and sleeps until the next one is due.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{PollResult, TriggerDue, fair_queue::FairQueue};
use crate::{
    domain::{
        id::TriggerId,
        time::{Timestamp, clock},
        trigger::Trigger,
    },
    host,
    host::Host,
    telemetry::about,
    worker::{Batch, Claim, RunFeedback, ScanPosition, Worker},
};

/// How a part of a turn has ended. A turn is a claim, and then a run if the claim has found tasks.
enum TurnEvent {
    Claimed(Box<ScanPosition>, host::Result<Claim>),
    Ran(RunFeedback),
    Panicked,
}

struct Dispatcher {
    host: Arc<Host>,
    worker: Arc<Worker>,
    queue: FairQueue,
    /// The claims and runs that are under way.
    turns: JoinSet<(Arc<Trigger>, TurnEvent)>,
    /// The clock's previous reading, which shows when it has been set back.
    last_now: Timestamp,
}

pub async fn run(host: Arc<Host>, mut poll_results: mpsc::Receiver<PollResult>, shutdown: &CancellationToken) {
    let mut dispatcher = Dispatcher::new(Arc::clone(&host));
    loop {
        let next = dispatcher.start_claims();
        tokio::select! {
            () = shutdown.cancelled() => break,
            Some(Ok((trigger, event))) = dispatcher.turns.join_next() => dispatcher.on_turn_event(trigger, event),
            Some(result) = poll_results.recv() => dispatcher.on_poll_result(result),
            due = host.signals.next_due() => dispatcher.on_due_signals(due),
            () = host.db.clock().sleep_until(next.unwrap_or(Timestamp::MAX_UTC)), if next.is_some() => {}
        }
    }
    let drained = tokio::time::timeout(host.config.drain.duration(), dispatcher.drain()).await;
    if drained.is_err() {
        dispatcher.worker.abort_runs();
        dispatcher.drain().await;
    }
}

impl Dispatcher {
    fn new(host: Arc<Host>) -> Self {
        let worker = Arc::new(Worker::new(Arc::clone(&host)));
        let config = &host.config;
        let queue = if config.paused { FairQueue::new(0, 0) } else { FairQueue::new(config.workers, config.reserve()) };
        let last_now = host.db.clock().now();
        Self { host, worker, queue, turns: JoinSet::new(), last_now }
    }

    /// Starts every turn that can be taken now. Returns when the next one can, if a worker is left over.
    fn start_claims(&mut self) -> Option<Timestamp> {
        let now = self.host.db.clock().now();
        if clock::is_ahead(self.last_now, now) {
            tracing::warn!(from = ?self.last_now, to = ?now, "the database's clock has been set back");
            self.queue.forget_times(now);
            self.host.signals.clock_jumped();
        }
        self.last_now = now;
        while let Some(state) = self.queue.take_turn(now) {
            let trigger = Arc::clone(&state.trigger);
            let position = state.position.clone();
            self.start_claim(trigger, position);
        }
        self.queue.next_ready(now)
    }

    fn start_claim(&mut self, trigger: Arc<Trigger>, mut position: ScanPosition) {
        let worker = Arc::clone(&self.worker);
        self.spawn(Arc::clone(&trigger), async move {
            let claim = worker.claim(trigger, &mut position).await;
            TurnEvent::Claimed(Box::new(position), claim)
        });
    }

    fn start_run(&mut self, trigger: Arc<Trigger>, batch: Batch) {
        let worker = Arc::clone(&self.worker);
        self.spawn(trigger, async move { TurnEvent::Ran(worker.run(batch).await) });
    }

    fn spawn(&mut self, trigger: Arc<Trigger>, work: impl Future<Output = TurnEvent> + Send + 'static) {
        self.turns.spawn(async move {
            let event = AssertUnwindSafe(work).catch_unwind().await.unwrap_or(TurnEvent::Panicked);
            (trigger, event)
        });
    }

    fn on_turn_event(&mut self, trigger: Arc<Trigger>, event: TurnEvent) {
        let now = self.host.db.clock().now();
        match event {
            TurnEvent::Claimed(position, Ok(Claim { batch, next })) => {
                self.queue.note_claim(trigger.id, *position, next);
                if let Some(batch) = batch {
                    // The turn goes on, and keeps its worker.
                    self.start_run(trigger, batch);
                    return;
                }
            }
            TurnEvent::Claimed(_, Err(error)) => {
                tracing::warn!(parent: &about(&trigger), %error, "cannot claim tasks");
                self.queue.note_error(trigger.id, now);
            }
            TurnEvent::Ran(feedback) => {
                let has_opened_breaker = self.queue.note_run(&trigger, feedback, now);
                if has_opened_breaker {
                    tracing::warn!(
                        parent: &about(&trigger),
                        "the plugin keeps failing, and backs off until one of its runs succeeds"
                    );
                }
            }
            TurnEvent::Panicked => self.queue.note_error(trigger.id, now),
        }
        self.queue.end_turn(&trigger);
    }

    fn on_poll_result(&mut self, result: PollResult) {
        match result {
            PollResult::Triggers { triggers, is_complete } => {
                if is_complete {
                    self.queue.replace_triggers(triggers);
                } else {
                    for TriggerDue { trigger, due } in triggers {
                        self.queue.wake(trigger.id, due);
                    }
                }
                self.host.signals.pulse(true);
            }
            PollResult::Deadlines(deadlines) => {
                for found in &deadlines {
                    self.queue.note_deadline(found);
                }
            }
        }
    }

    fn on_due_signals(&mut self, due: HashMap<TriggerId, Timestamp>) {
        for (trigger, at) in due {
            let is_known = self.queue.wake(trigger, Some(at));
            if !is_known {
                // The trigger poller has yet to load the trigger.
                self.host.signals.changed();
            }
        }
    }

    /// Lets the turns under way finish, and starts no others.
    async fn drain(&mut self) {
        while let Some(Ok((trigger, event))) = self.turns.join_next().await {
            self.on_turn_event(trigger, event);
        }
    }
}
