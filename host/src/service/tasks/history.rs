//! A trigger's recent past, in slices of time.

use chrono::TimeDelta;

use crate::{
    domain::{task::record::Outcome, time::Timestamp, trigger::Trigger},
    host::Host,
    service::Result,
    store,
};

pub const SLICES: usize = 60;
/// The most records that are read for one history.
const MAX_RECORDS: u32 = 10_000;

pub struct History {
    pub from: Timestamp,
    /// The length of one slice.
    pub width: TimeDelta,
    /// `None` for the slices from before the records that were read.
    pub slices: Vec<Option<Slice>>,
}

#[derive(Debug, Clone, Default)]
pub struct Slice {
    /// The gravest outcome among its records.
    pub outcome: Option<Outcome>,
    pub runs: u64,
    pub succeeded: u64,
    pub failed_runs: u64,
    pub lateness: TimeDelta,
    /// The most that the oldest unfinished task was past its scheduled time.
    pub backlog_age: TimeDelta,
}

/// The history of the `span` up to now, at which the oldest unfinished task is `backlog_age` old.
pub async fn of(host: &Host, trigger: &Trigger, span: TimeDelta, backlog_age: TimeDelta) -> Result<History> {
    let now = host.db.clock().now();
    let width = span / SLICES as i32;
    let most = MAX_RECORDS.min(host.config.keep_runs);
    let sums = store::search::slices(&mut host.db.read().await?, trigger, now - span, width, most).await?;
    let index = |sum: &store::search::Sum| usize::try_from(sum.index).ok().map(|index| index.min(SLICES - 1));

    let mut slices = vec![Slice::default(); SLICES];
    let mut first_scheduled = [now; SLICES];
    for sum in &sums {
        let Some(index) = index(sum) else { continue };
        let slice = &mut slices[index];
        slice.outcome = slice.outcome.into_iter().chain([sum.outcome]).max_by_key(|outcome| outcome.gravity());
        if !matches!(sum.outcome, Outcome::Skipped | Outcome::Cancelled) {
            slice.runs += sum.records;
            slice.succeeded += sum.succeeded;
            if sum.outcome.is_failure() {
                slice.failed_runs += sum.records;
            }
            slice.lateness = slice.lateness.max(sum.most_late);
            slice.backlog_age = slice.backlog_age.max(sum.longest_wait);
            first_scheduled[index] = first_scheduled[index].min(sum.first_scheduled);
        }
    }
    // A task that ran later was waiting at the end of each slice since its scheduled time.
    let mut end = now;
    let mut waiting_since = now - backlog_age;
    for (slice, first) in slices.iter_mut().zip(first_scheduled).rev() {
        slice.backlog_age = slice.backlog_age.max(end - waiting_since);
        end -= width;
        waiting_since = waiting_since.min(first);
    }

    let records_read: u64 = sums.iter().map(|sum| sum.records).sum();
    let is_cut_short = records_read == u64::from(most);
    let first_read = if is_cut_short { sums.iter().map(index).min().flatten().unwrap_or(0) } else { 0 };
    let slices = slices.into_iter().enumerate().map(|(index, slice)| (index >= first_read).then_some(slice));
    Ok(History { from: now - span, width, slices: slices.collect() })
}
