//! Makes running guests yield, so that one that spins can be timed out and does not hog a thread.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(5);

/// Advances the engine's epoch. It has a thread of its own, because spinning guests may hold all of the
/// async runtime's threads. The thread sleeps while there is no guest.
pub struct Ticker {
    /// Counts the guests: each holds one reference.
    guests: Arc<()>,
    wake: mpsc::SyncSender<()>,
}

/// Keeps the ticker going for as long as it lives.
pub struct Ticking {
    _guest: Arc<()>,
}

impl Ticker {
    pub fn start(engine: Engine) -> std::io::Result<Self> {
        let guests = Arc::new(());
        let (wake, woken) = mpsc::sync_channel(1);
        let counted = Arc::downgrade(&guests);
        thread::Builder::new().name("epoch".into()).spawn(move || {
            while woken.recv().is_ok() {
                // One reference is the ticker's own.
                while counted.strong_count() > 1 {
                    thread::sleep(TICK);
                    engine.increment_epoch();
                }
            }
        })?;
        Ok(Self { guests, wake })
    }

    pub fn keep_ticking(&self) -> Ticking {
        let ticking = Ticking { _guest: Arc::clone(&self.guests) };
        // If the channel is full, a wake-up is already on its way.
        let _ = self.wake.try_send(());
        ticking
    }
}
