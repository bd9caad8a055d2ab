//! Hints from this host to its own scheduler. A lost one costs time, never a task.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::domain::{id::TriggerId, time::Timestamp};

#[derive(Default)]
pub struct Signals {
    due: Mutex<HashMap<TriggerId, Timestamp>>,
    something_due: Notify,
    something_changed: Notify,
}

impl Signals {
    /// Says that a trigger has work at this time.
    pub fn due(&self, trigger: TriggerId, at: Timestamp) {
        self.due.lock().entry(trigger).and_modify(|known| *known = at.min(*known)).or_insert(at);
        self.something_due.notify_one();
    }

    /// Says that triggers have been added or edited.
    pub fn changed(&self) {
        self.something_changed.notify_one();
    }

    /// The earliest time named for each trigger since the last call.
    pub async fn next_due(&self) -> HashMap<TriggerId, Timestamp> {
        self.something_due.notified().await;
        std::mem::take(&mut self.due.lock())
    }

    pub async fn next_change(&self) {
        self.something_changed.notified().await;
    }
}
