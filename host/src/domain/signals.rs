//! Hints from this host to its own scheduler. A lost one costs time, never a task.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{id::TriggerId, time::Timestamp};

/// Clones share the signals.
#[derive(Clone, Default)]
pub struct Signals(Arc<Shared>);

#[derive(Default)]
struct Shared {
    due: Mutex<HashMap<TriggerId, Timestamp>>,
    something_due: Notify,
    something_changed: Notify,
    edits: watch::Sender<()>,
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

    /// Tells the runs that an edit has come to light, on this host or another.
    pub fn edited(&self) {
        self.0.edits.send_replace(());
    }

    pub fn edits(&self) -> watch::Receiver<()> {
        self.0.edits.subscribe()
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
