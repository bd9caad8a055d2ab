//! One request's part of the memory that all requests share.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Mutex, time::timeout};

use crate::{
    domain::budget::Share,
    host::Host,
    service::{Error, Result},
};

/// Any request may have this much without waiting, so that large ones never hold up small ones.
const ASSURED: usize = 128 << 10;

/// The memory that one request holds. Clones share it, and it is given back when the last is dropped.
#[derive(Clone)]
pub struct RequestMemory {
    used: Arc<Mutex<Used>>,
    longest_wait: Duration,
}

struct Used {
    bytes: usize,
    /// The share of the common budget, which covers what is beyond the assured part.
    share: Share,
}

impl RequestMemory {
    pub fn new(host: &Host) -> Self {
        let used = Used { bytes: 0, share: host.request_memory.share() };
        let longest_wait = host.config.limits.client_time.duration();
        Self { used: Arc::new(Mutex::new(used)), longest_wait }
    }

    /// Waits until there is room for so many more bytes.
    pub async fn take(&self, bytes: usize) -> Result<()> {
        let Used { bytes: total, share } = &mut *self.used.lock().await;
        *total += bytes;
        let more = total.saturating_sub(ASSURED + share.bytes());
        if more > 0 && timeout(self.longest_wait, share.wait_and_add(more)).await.is_err() {
            return Err(Error::Busy("the host's memory for requests is used up: send this again later".into()));
        }
        Ok(())
    }

    /// Says how much the request holds from now on.
    pub async fn keep(&self, bytes: usize) {
        let Used { bytes: total, share } = &mut *self.used.lock().await;
        let counted = bytes.saturating_sub(ASSURED);
        *total = bytes;
        share.shrink_to(counted);
        share.add(counted - share.bytes());
    }
}
