//! Hands workers to triggers, and sleeps until the next one is due.

use std::{panic::AssertUnwindSafe, sync::Arc};

use chrono::TimeDelta;
use futures_util::FutureExt;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{News, slots::Slots};
use crate::{
    domain::{
        time::{Timestamp, clock},
        trigger::Trigger,
    },
    host,
    host::Host,
    telemetry::about,
    worker::{Claim, RunFeedback, ScanPosition, Worker},
};

/// How long a trigger rests after a claim has failed.
const REST: TimeDelta = TimeDelta::seconds(1);
/// And after a run has met a table that cannot be used, so that a backlog of such tasks is not churned through.
const WAITING_REST: TimeDelta = TimeDelta::milliseconds(100);

/// A worker's turn is a claim, and then a run if that found tasks.
enum Step {
    Claimed(Box<ScanPosition>, host::Result<Claim>),
    Ran(RunFeedback),
    Panicked,
}

struct Dispatcher {
    host: Arc<Host>,
    worker: Arc<Worker>,
    slots: Slots,
    steps: JoinSet<(Arc<Trigger>, Step)>,
    last_round: Timestamp,
}

pub async fn run(host: Arc<Host>, mut inbox: mpsc::Receiver<News>, shutdown: &CancellationToken) {
    let worker = Arc::new(Worker::new(Arc::clone(&host)));
    let slots =
        if host.config.paused { Slots::new(0, 0) } else { Slots::new(host.config.workers, host.config.reserve()) };
    let last_round = host.db.clock().now();
    let mut dispatcher = Dispatcher { host: Arc::clone(&host), worker, slots, steps: JoinSet::new(), last_round };
    loop {
        let next = dispatcher.start_claims();
        tokio::select! {
            () = shutdown.cancelled() => break,
            Some(Ok((trigger, step))) = dispatcher.steps.join_next() => dispatcher.after(trigger, step),
            Some(news) = inbox.recv() => match news {
                News::Survey { due, is_whole } => {
                    dispatcher.slots.update(due, is_whole);
                    host.signals.pulse(true);
                }
                News::Rows(sightings) => sightings.iter().for_each(|sighting| dispatcher.slots.sight(sighting)),
            },
            due = host.signals.next_due() => for (trigger, at) in due {
                if !dispatcher.slots.wake(trigger, Some(at)) {
                    host.signals.changed();
                }
            },
            () = host.db.clock().sleep_until(next.unwrap_or(Timestamp::MAX_UTC)), if next.is_some() => {}
        }
    }
    if tokio::time::timeout(host.config.drain.duration(), dispatcher.drain()).await.is_err() {
        dispatcher.worker.abort_runs();
        dispatcher.drain().await;
    }
}

impl Dispatcher {
    /// Returns when to come back, if a worker is left over.
    fn start_claims(&mut self) -> Option<Timestamp> {
        let now = self.host.db.clock().now();
        if clock::is_ahead(self.last_round, now) {
            tracing::warn!(from = ?self.last_round, to = ?now, "the database's clock has been set back");
            self.slots.forget_times(now);
            self.host.signals.clock_jumped();
        }
        self.last_round = now;
        while let Some(slot) = self.slots.take_turn(now) {
            let (worker, trigger, mut position) =
                (Arc::clone(&self.worker), Arc::clone(&slot.trigger), slot.position.clone());
            self.spawn(Arc::clone(&trigger), async move {
                let claim = worker.claim(trigger, &mut position).await;
                Step::Claimed(Box::new(position), claim)
            });
        }
        self.slots.next_ready(now)
    }

    fn spawn(&mut self, trigger: Arc<Trigger>, step: impl Future<Output = Step> + Send + 'static) {
        self.steps
            .spawn(async move { (trigger, AssertUnwindSafe(step).catch_unwind().await.unwrap_or(Step::Panicked)) });
    }

    fn after(&mut self, trigger: Arc<Trigger>, step: Step) {
        let now = self.host.db.clock().now();
        let slot = self.slots.get(trigger.id);
        match step {
            Step::Claimed(position, Ok(Claim { batch, next })) => {
                if let Some(slot) = slot {
                    slot.position.update_from(*position);
                    slot.claiming = false;
                }
                self.slots.wake(trigger.id, next);
                if let Some(batch) = batch {
                    let worker = Arc::clone(&self.worker);
                    return self.spawn(trigger, async move { Step::Ran(worker.run(batch).await) });
                }
            }
            Step::Ran(feedback) => {
                if let Some(slot) = slot {
                    slot.position.window = feedback.window(slot.position.window);
                    if feedback.is_waiting {
                        slot.rest_until(now + WAITING_REST);
                    }
                }
                self.slots.wake(trigger.id, Some(now));
                if self.slots.breaker(&trigger).observe(trigger.owner.version, feedback, now) {
                    tracing::warn!(parent: &about(&trigger), "the plugin keeps failing, and backs off until one of its runs succeeds");
                }
            }
            Step::Claimed(_, Err(_)) | Step::Panicked => {
                if let Step::Claimed(_, Err(error)) = step {
                    tracing::warn!(parent: &about(&trigger), %error, "cannot claim tasks");
                }
                if let Some(slot) = slot {
                    slot.claiming = false;
                    slot.rest_until(now + REST);
                }
                self.slots.wake(trigger.id, Some(now));
            }
        }
        self.slots.end_turn(&trigger);
    }

    /// Lets the turns under way finish, and starts no others.
    async fn drain(&mut self) {
        while let Some(Ok((trigger, step))) = self.steps.join_next().await {
            self.after(trigger, step);
        }
    }
}
