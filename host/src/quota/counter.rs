//! Keeps something that is stored within a limit, without counting it for each addition.

use std::time::Duration;

use tokio::time::Instant;

use crate::db::Result;

/// A host counts again once it has used this part of the room that it last found, so that several
/// hosts together stay within the limit.
const SHARE: u64 = 8;
/// While there is no room, counting takes one part in this many of the time, at the most.
const DUTY: u32 = 20;
const LONGEST_REST: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct QuotaCounter {
    counted: u64,
    added: u64,
    /// Until when a count that has found no room is not worth repeating. `None` before the first.
    rest_until: Option<Instant>,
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
        let is_outdated = self.added + more > room / SHARE;
        if self.rest_until.is_none_or(|until| is_outdated && until <= Instant::now()) {
            let began = Instant::now();
            (self.counted, self.added) = (count.await?, pending);
            // A small count that was slow has waited for something else, and is cheap to repeat.
            let rest = (began.elapsed() * DUTY).min(Duration::from_micros(self.counted)).min(LONGEST_REST);
            self.rest_until = Some(Instant::now() + rest);
        }
        let fits = self.counted + self.added + more <= limit;
        self.added += if fits { more } else { 0 };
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
