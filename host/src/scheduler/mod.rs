//! Decides when to claim, and for which trigger.
//!
//! The database knows what is due. The loops here only guess when asking it is worthwhile, so a
//! wrong guess costs a claim that finds nothing, or a delay until the next survey.

mod circuit_breaker;
mod deadline_poller;
mod dispatch;
mod slots;
mod trigger_poller;

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    domain::{id::TriggerId, time::Timestamp, trigger::Trigger},
    host::{Host, supervise},
    maintenance,
    maintenance::Deadlines,
};

/// What the loops that read the database tell the dispatcher.
enum News {
    /// When triggers next have work. A whole survey has every trigger that is in use.
    Survey { due: Vec<(Arc<Trigger>, Option<Timestamp>)>, is_whole: bool },
    /// What a look found of each deadline's rows.
    Rows(Vec<Sighting>),
}

struct Sighting {
    trigger: TriggerId,
    revision: i64,
    /// The first due time of a row that has yet to be delivered.
    due: Option<Timestamp>,
    floor: Timestamp,
}

/// Those who hear what a survey has found.
struct Audience {
    news: mpsc::Sender<News>,
    deadlines: watch::Sender<Deadlines>,
    /// The outboxes of the teams that want notices.
    notices: watch::Sender<Vec<Arc<Trigger>>>,
}

/// Runs until `shutdown`, and then until the runs under way have ended.
pub async fn run(host: Arc<Host>, shutdown: CancellationToken) {
    let (news, inbox) = mpsc::channel(4);
    let audience = Audience { news, deadlines: watch::Sender::default(), notices: watch::Sender::default() };
    let upkeep = async {
        if host.config.paused {
            return tracing::warn!("the host is paused: it starts no run, sends nothing and deletes no old record");
        }
        tokio::join!(
            supervise("deadline poller", || deadline_poller::run(
                &host,
                &audience.news,
                audience.deadlines.subscribe()
            )),
            maintenance::run(&host, &audience.deadlines, &audience.notices),
        );
    };
    let informers = async {
        tokio::join!(
            supervise("trigger poller", || trigger_poller::run(&host, &audience)),
            supervise("presence", || maintenance::presence::run(&host)),
            supervise("listener", || host.db.listen(|| host.signals.changed())),
            upkeep,
        )
    };
    tokio::join!(shutdown.run_until_cancelled(informers), dispatch::run(Arc::clone(&host), inbox, &shutdown));
}
