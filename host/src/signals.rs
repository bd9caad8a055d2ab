//! Hints between this host and its own scheduler. A lost one costs time, never a task.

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
    /// When the scheduler last went round with news of the database.
    pulse: Mutex<Option<Instant>>,
}

impl Signals {
    /// Says that a trigger has work at this time.
    pub fn due(&self, trigger: TriggerId, at: Timestamp) {
        self.0.due.lock().entry(trigger).and_modify(|known| *known = at.min(*known)).or_insert(at);
        self.0.something_due.notify_one();
    }

    /// Says that triggers have been added or edited.
    pub fn changed(&self) {
        self.0.something_changed.notify_one();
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

    /// Tells the runs that an edit has come to light, on this host or another.
    pub fn edited(&self) {
        self.0.edits.send_replace(());
    }

    pub fn edits(&self) -> watch::Receiver<()> {
        self.0.edits.subscribe()
    }

    /// Says that the scheduler has gone round, or else that it is stuck.
    pub fn pulse(&self, is_going: bool) {
        *self.0.pulse.lock() = is_going.then(Instant::now);
    }

    pub fn last_pulse(&self) -> Option<Instant> {
        *self.0.pulse.lock()
    }

    /// The earliest time named for each trigger since the last call.
    pub async fn next_due(&self) -> HashMap<TriggerId, Timestamp> {
        self.0.something_due.notified().await;
        std::mem::take(&mut self.0.due.lock())
    }

    pub async fn next_change(&self) {
        self.0.something_changed.notified().await;
    }
}
