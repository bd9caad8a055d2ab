//! A trigger's recent past, in slices of time.

use chrono::TimeDelta;

use crate::{
    domain::{task::record::Outcome, time::Timestamp, trigger::Trigger},
    host::Host,
    service::Result,
    store,
};

pub const SLICES: usize = 60;
/// The most records that are read for it.
const MAX_RECORDS: u32 = 10_000;

pub struct History {
    pub from: Timestamp,
    /// Of one slice.
    pub width: TimeDelta,
    /// `None` for those from before the records that were read.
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

/// The `span` up to now, at which the oldest unfinished task is `backlog_age` old.
pub async fn of(host: &Host, trigger: &Trigger, span: TimeDelta, backlog_age: TimeDelta) -> Result<History> {
    let (now, width, most) = (host.db.clock().now(), span / SLICES as i32, MAX_RECORDS.min(host.config.keep_runs));
    let sums = store::search::slices(&mut host.db.read().await?, trigger, now - span, width, most).await?;
    let index = |sum: &store::search::Sum| usize::try_from(sum.index).ok().map(|index| index.min(SLICES - 1));

    let (mut slices, mut first_scheduled) = (vec![Slice::default(); SLICES], [now; SLICES]);
    for (index, sum) in sums.iter().filter_map(|sum| Some((index(sum)?, sum))) {
        let slice = &mut slices[index];
        slice.outcome = slice.outcome.into_iter().chain([sum.outcome]).max_by_key(|outcome| outcome.gravity());
        if !matches!(sum.outcome, Outcome::Skipped | Outcome::Cancelled) {
            slice.runs += sum.records;
            slice.succeeded += sum.succeeded;
            slice.failed_runs += if sum.outcome.is_failure() { sum.records } else { 0 };
            slice.lateness = slice.lateness.max(sum.most_late);
            slice.backlog_age = slice.backlog_age.max(sum.longest_wait);
            first_scheduled[index] = first_scheduled[index].min(sum.first_scheduled);
        }
    }
    // A task that ran later was waiting at the end of each slice since its scheduled time.
    let (mut end, mut waiting_since) = (now, now - backlog_age);
    for (slice, first) in slices.iter_mut().zip(first_scheduled).rev() {
        slice.backlog_age = slice.backlog_age.max(end - waiting_since);
        (end, waiting_since) = (end - width, waiting_since.min(first));
    }

    let is_cut = sums.iter().map(|sum| sum.records).sum::<u64>() == u64::from(most);
    let first_read = sums.iter().map(index).min().flatten().filter(|_| is_cut).unwrap_or(0);
    let slices = slices.into_iter().enumerate().map(|(index, slice)| (index >= first_read).then_some(slice));
    Ok(History { from: now - span, width, slices: slices.collect() })
}
