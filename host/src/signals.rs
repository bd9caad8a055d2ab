//! Wake-ups between the parts of one host. A lost one costs time, never a task.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use crate::domain::{id::TriggerId, time::Timestamp};

/// Clones share the signals.
#[derive(Clone, Default)]
pub struct Signals(Arc<Shared>);

#[derive(Default)]
struct Shared {
    due: Mutex<HashMap<TriggerId, Timestamp>>,
    something_due: Notify,
    something_changed: Notify,
    something_removed: Notify,
    clock_jumped: Notify,
    edits: watch::Sender<()>,
    /// When the dispatcher last had a poll's result. Empty after a poll has failed.
    pulse: Mutex<Option<Instant>>,
}

impl Signals {
    /// Says that a trigger has work at this time.
    pub fn due(&self, trigger: TriggerId, at: Timestamp) {
        let mut due = self.0.due.lock();
        let earliest = due.entry(trigger).or_insert(at);
        *earliest = at.min(*earliest);
        drop(due);
        self.0.something_due.notify_one();
    }

    /// Waits for work, and returns the earliest time named for each trigger since the last call.
    pub async fn next_due(&self) -> HashMap<TriggerId, Timestamp> {
        self.0.something_due.notified().await;
        std::mem::take(&mut self.0.due.lock())
    }

    /// Says that triggers have been added or edited.
    pub fn changed(&self) {
        self.0.something_changed.notify_one();
    }

    pub async fn next_change(&self) {
        self.0.something_changed.notified().await;
    }

    /// Says that a removal may have left rows to delete.
    pub fn removed(&self) {
        self.0.something_removed.notify_one();
    }

    pub async fn next_removal(&self) {
        self.0.something_removed.notified().await;
    }

    /// Says that the database's clock has been set back.
    pub fn clock_jumped(&self) {
        self.0.clock_jumped.notify_one();
    }

    pub async fn next_clock_jump(&self) {
        self.0.clock_jumped.notified().await;
    }

    /// Tells the runs that the trigger poller has found an edit, made on this host or another.
    pub fn edited(&self) {
        self.0.edits.send_replace(());
    }

    pub fn edits(&self) -> watch::Receiver<()> {
        self.0.edits.subscribe()
    }

    /// Tells the health check that the scheduler's latest poll has gone through, or else that it has failed.
    pub fn pulse(&self, is_going: bool) {
        *self.0.pulse.lock() = is_going.then(Instant::now);
    }

    pub fn last_pulse(&self) -> Option<Instant> {
        *self.0.pulse.lock()
    }
}
