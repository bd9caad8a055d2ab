//! Triggers that follow the clock.

use std::time::Duration;

use chrono::NaiveDate;
use serde::Deserialize;

use crate::{
    Instant, Trigger, Zone,
    bindings::{
        choices, micros,
        wit::manifest::{self, Source},
    },
};

/// What a schedule's task carries. Like the task's `scheduled_at`, it is fixed before the first
/// attempt, so it is what to make an idempotency key from.
#[derive(Debug, Clone, Deserialize)]
#[non_exhaustive]
pub struct Tick {
    /// The local date that the occurrence is scheduled for.
    pub date: NaiveDate,
    /// The schedule's zone.
    pub zone: Zone,
}

choices! {
    /// Where a cron expression is from.
    Dialect {
        /// Five fields, as in crontab and Kubernetes.
        Unix,
        /// Six fields, with seconds first.
        Spring,
        /// Six or seven fields, where Sunday is 1.
        Quartz,
    }

    /// What a fixed time of day does when the clocks jump over it.
    OnGap {
        /// The schedule fires once, when the gap ends. This is the default.
        Shift,
        /// The schedule does not fire.
        Skip,
    }

    /// When a fixed time of day fires if the clocks show it twice.
    OnRepeat {
        /// The first time. This is the default.
        First,
        /// The second time.
        Second,
        /// Both times.
        Both,
    }

    /// What to do about occurrences that passed while no host could run them.
    Missed {
        /// Run the latest. This is the default.
        Once,
        /// Run each in order, up to the latest 1,000.
        All,
        /// Run none that is more than a minute late.
        Skip,
    }

    /// What to do about an occurrence while an earlier one is under way.
    Overlap {
        /// Let one wait, and skip any more. This is the default.
        Wait,
        /// Skip the new occurrence.
        Skip,
        /// Run both at the same time.
        Allow,
    }
}

impl Trigger<Tick> {
    /// Fires at the wall-clock times of a cron expression, in UTC unless a zone is named.
    pub fn cron(name: &str, expression: &str) -> Self {
        let cron = manifest::Cron { expression: expression.to_owned(), dialect: None, on_gap: None, on_repeat: None };
        Self::with_payload(name, Source::Cron(cron))
    }

    /// Fires at a fixed interval, on a grid that does not drift. The next tick is a failed one's retry.
    pub fn fixed_rate(name: &str, every: Duration) -> Self {
        Self::with_payload(name, Source::FixedRate(micros(every)))
    }

    /// Fires `delay` after the last run ended. The next tick is a failed one's retry.
    pub fn fixed_delay(name: &str, delay: Duration) -> Self {
        Self::with_payload(name, Source::FixedDelay(micros(delay)))
    }

    /// For a cron: where its expression is from. By default that follows from the number of fields.
    pub fn dialect(self, dialect: Dialect) -> Self {
        self.with_cron(|cron| cron.dialect = Some(dialect.into_wit()))
    }

    /// For a cron: what a fixed time of day does when the clocks jump over it.
    pub fn on_gap(self, on_gap: OnGap) -> Self {
        self.with_cron(|cron| cron.on_gap = Some(on_gap.into_wit()))
    }

    /// For a cron: when a fixed time of day fires if the clocks show it twice.
    pub fn on_repeat(self, on_repeat: OnRepeat) -> Self {
        self.with_cron(|cron| cron.on_repeat = Some(on_repeat.into_wit()))
    }

    fn with_cron(mut self, change: impl FnOnce(&mut manifest::Cron)) -> Self {
        match &mut self.declared.source {
            Source::Cron(cron) => change(cron),
            _ => {
                panic!("trigger `{}` is not a cron, so it has no dialect and ignores clock changes", self.declared.name)
            }
        }
        self
    }

    /// What to do about occurrences that passed while no host could run them.
    pub fn missed(self, missed: Missed) -> Self {
        self.with_settings(|settings| settings.missed = Some(missed.into_wit()))
    }

    /// What to do about an occurrence while an earlier one is under way.
    pub fn overlap(self, overlap: Overlap) -> Self {
        self.with_settings(|settings| settings.overlap = Some(overlap.into_wit()))
    }

    /// Delays each run by a random time of up to `most`.
    pub fn jitter(self, most: Duration) -> Self {
        self.with_settings(|settings| settings.jitter = Some(micros(most)))
    }

    /// Sets the instant before which there is no occurrence. A fixed rate's grid passes through it.
    pub fn start(self, start: Instant) -> Self {
        self.with_settings(|settings| settings.start = Some(start.timestamp_micros()))
    }

    /// Sets the instant after which there is no occurrence.
    pub fn end(self, end: Instant) -> Self {
        self.with_settings(|settings| settings.end = Some(end.timestamp_micros()))
    }

    /// Skips the occurrences on these local dates.
    pub fn exclude(self, dates: impl IntoIterator<Item = NaiveDate>) -> Self {
        let days = dates.into_iter().map(|date| date.to_epoch_days());
        self.with_settings(|settings| settings.exclude.extend(days))
    }
}
