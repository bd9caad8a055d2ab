//! Decides when to claim, and for which trigger.
//!
//! The database knows what is due. The loops here only guess when asking it is worthwhile, so a
//! wrong guess costs a claim that finds nothing, or a delay until the next survey.

mod breaker;
mod clock_jump;
mod dispatch;
mod lookout;
mod notices;
mod presence;
mod remains;
mod retention;
mod slots;
mod survey;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    domain::{id::TriggerId, time::Timestamp, trigger::Trigger},
    service::Host,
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

/// The deadline triggers that may run, and whether each has dead or spent tasks.
type Deadlines = Vec<(Arc<Trigger>, bool)>;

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
            supervise("lookout", || lookout::run(&host, &audience.news, audience.deadlines.subscribe())),
            supervise("remains", || remains::run(&host, audience.deadlines.subscribe())),
            supervise("notices", || notices::run(&host, audience.notices.subscribe())),
            supervise("clock jump", || clock_jump::run(&host)),
            supervise("retention", || retention::run(&host)),
        );
    };
    let informers = async {
        tokio::join!(
            supervise("survey", || survey::run(&host, &audience)),
            supervise("presence", || presence::run(&host)),
            supervise("listener", || host.db.listen(|| host.signals.changed())),
            upkeep,
        )
    };
    tokio::join!(shutdown.run_until_cancelled(informers), dispatch::run(Arc::clone(&host), inbox, &shutdown));
}

/// Starts a loop afresh if it panics. None of them holds anything that the database does not know.
async fn supervise<F: Future<Output = ()>>(name: &str, start: impl Fn() -> F) {
    while AssertUnwindSafe(start()).catch_unwind().await.is_err() {
        tracing::error!(name, "a loop has panicked, and starts again");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    #[tokio::test]
    async fn a_loop_that_panics_starts_again() {
        let starts = &Cell::new(0);
        super::supervise("test", || async { assert!(starts.replace(starts.get() + 1) > 0) }).await;
        assert_eq!(starts.get(), 2);
    }
}
