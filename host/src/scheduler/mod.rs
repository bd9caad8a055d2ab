//! Decides when to claim, and for which trigger.
//!
//! - [`trigger_poller`] and [`deadline_poller`] read from the database when each trigger next has work.
//! - [`dispatch`] sleeps until then, and starts a *turn*: one claim, and a run if the claim finds tasks.
//! - [`fair_queue`] chooses whose turn it is, within the limits of [`worker_pool`] and [`circuit_breaker`].
//!
//! The database knows what is due. The loops here only guess when asking it is worthwhile, so a
//! wrong guess costs a claim that finds nothing, or a delay until the next poll.

mod circuit_breaker;
mod deadline_poller;
mod dispatch;
mod fair_queue;
mod trigger_poller;
mod worker_pool;

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    domain::{id::TriggerId, time::Timestamp, trigger::Trigger},
    host::{Host, supervise},
    maintenance,
    maintenance::ActiveDeadline,
};

/// What the pollers tell the dispatcher.
enum PollResult {
    /// When triggers next have work. A complete list has every trigger that is in use.
    Triggers { triggers: Vec<TriggerDue>, is_complete: bool },
    /// When deadlines next have a row to deliver.
    Deadlines(Vec<DeadlineDue>),
}

/// What the trigger poller has found for one trigger.
struct TriggerDue {
    trigger: Arc<Trigger>,
    /// When a claim may next find something to do.
    due: Option<Timestamp>,
}

/// What the deadline poller has found among one deadline's rows.
struct DeadlineDue {
    trigger: TriggerId,
    revision: i64,
    /// The first due time of a row that has yet to be delivered.
    due: Option<Timestamp>,
    /// No row that is due before this time needs delivering, so scans may start here.
    floor: Timestamp,
}

/// The channels on which the trigger poller publishes what it finds.
struct Subscribers {
    dispatcher: mpsc::Sender<PollResult>,
    deadlines: watch::Sender<Vec<ActiveDeadline>>,
    /// The outboxes of the teams that want notices.
    notice_outboxes: watch::Sender<Vec<Arc<Trigger>>>,
}

/// Runs until `shutdown`, and then until the runs under way have ended.
pub async fn run(host: Arc<Host>, shutdown: CancellationToken) {
    let (dispatcher, poll_results) = mpsc::channel(4);
    let subscribers =
        Subscribers { dispatcher, deadlines: watch::Sender::default(), notice_outboxes: watch::Sender::default() };
    let background_loops = async {
        tokio::join!(
            supervise("trigger poller", || trigger_poller::run(&host, &subscribers)),
            supervise("presence", || maintenance::presence::run(&host)),
            supervise("listener", || host.db.listen(|| host.signals.changed())),
            run_unless_paused(&host, &subscribers),
        )
    };
    tokio::join!(
        shutdown.run_until_cancelled(background_loops),
        dispatch::run(Arc::clone(&host), poll_results, &shutdown)
    );
}

/// Runs the loops that a paused host goes without.
async fn run_unless_paused(host: &Host, subscribers: &Subscribers) {
    if host.config.paused {
        tracing::warn!("the host is paused: it starts no run, sends nothing and deletes no old record");
        return;
    }
    let Subscribers { dispatcher, deadlines, notice_outboxes } = subscribers;
    tokio::join!(
        supervise("deadline poller", || deadline_poller::run(host, dispatcher, deadlines.subscribe())),
        maintenance::run(host, deadlines, notice_outboxes),
    );
}
