//! Keeps something that is stored within a limit, without counting it for each addition.

use std::time::Duration;

use tokio::time::Instant;

use crate::db::Result;

/// A host counts again once it has used one part in this many of the room that it last found, so that several
/// hosts together stay within the limit.
const ROOM_PARTS: u64 = 8;
/// A count is not repeated for so many times as long as it took, even while there is no room.
const PAUSE_FACTOR: u32 = 20;
const MAX_PAUSE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct QuotaCounter {
    /// The result of the last count.
    counted: u64,
    /// What has been admitted since the last count, or was not stored yet at that time.
    added: u64,
    /// The earliest time for another count. `None` before the first.
    next_count: Option<Instant>,
}

impl QuotaCounter {
    /// Tells whether `more` fits, and notes it if so. `pending` has been admitted, and is not stored yet.
    pub async fn admit(
        &mut self,
        more: u64,
        pending: u64,
        limit: u64,
        count: impl Future<Output = Result<u64>>,
    ) -> Result<bool> {
        let room = limit.saturating_sub(self.counted);
        let is_outdated = self.added + more > room / ROOM_PARTS;
        let must_count = self.next_count.is_none_or(|earliest| is_outdated && earliest <= Instant::now());
        if must_count {
            let began = Instant::now();
            self.counted = count.await?;
            self.added = pending;
            // A small count that was slow has waited for something else, and is cheap to repeat.
            let longest_pause = Duration::from_micros(self.counted).min(MAX_PAUSE);
            let pause = (began.elapsed() * PAUSE_FACTOR).min(longest_pause);
            self.next_count = Some(Instant::now() + pause);
        }
        let fits = self.counted + self.added + more <= limit;
        if fits {
            self.added += more;
        }
        Ok(fits)
    }

    /// Takes back what has been admitted, and will not be stored after all.
    pub fn refund(&mut self, amount: u64) {
        self.added = self.added.saturating_sub(amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_was_rolled_back_takes_no_room() {
        const STORED: u64 = 100_000_000;
        let slow_count = || async {
            tokio::time::sleep(Duration::from_millis(50)).await;
            Ok(STORED)
        };
        let mut counter = QuotaCounter::default();
        assert!(counter.admit(4, 0, STORED + 5, slow_count()).await.unwrap());
        counter.refund(4);
        assert!(counter.admit(5, 0, STORED + 5, slow_count()).await.unwrap());
    }
}
