//! The tunable part of a trigger. An admin's overrides lie over what the plugin declares, and
//! defaults lie under both.

use std::{fmt::Display, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use super::{
    Invalid, require,
    time::{self, Period, Timestamp},
    trigger::{Delivery, Source},
};

/// Declares [`Settings`], whose fields are all optional and are layered one by one.
macro_rules! settings {
    ($($(#[$meta:meta])* $field:ident: $type:ty),+ $(,)?) => {
        /// A trigger's settings. One that is left out falls back to the layer below.
        #[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
        #[serde(rename_all = "kebab-case", deny_unknown_fields)]
        pub struct Settings {$(
            $(#[$meta])*
            #[serde(default, skip_serializing_if = "Option::is_none")]
            pub $field: Option<$type>,
        )+}

        impl Settings {
            /// These settings, with `below` filling those that are left out.
            pub fn over(&self, below: &Self) -> Self {
                Self { $($field: self.$field.as_ref().or(below.$field.as_ref()).cloned(),)+ }
            }
        }
    };
}

settings! {
    /// A paused trigger starts no runs. Its tasks wait.
    paused: bool,
    /// The most tasks in one run.
    batch: u32,
    /// The most runs at once, across all hosts.
    concurrency: u32,
    /// Attempts before a task is dead.
    attempts: u32,
    /// The first retry's delay, which doubles each time up to an hour.
    backoff: Period,
    /// The longest that a run may take.
    timeout: Period,
    /// Queues: whether a dead event holds back its key.
    on_dead: OnDead,
    /// Fixed-rate and fixed-delay: the interval.
    every: Period,
    /// Deadlines: added to the column's time.
    offset: Period,
    /// Deadlines: rows that were due before this are never delivered.
    #[schema(value_type = Option<String>, format = DateTime)]
    #[serde(deserialize_with = "time::typed_if_any")]
    since: Timestamp,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnDead {
    #[default]
    Hold,
    Continue,
}

/// The settings that every kind of trigger runs by, with defaults filled in.
#[derive(Debug, Clone, Copy, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Policy {
    pub paused: bool,
    pub batch: u32,
    pub concurrency: u32,
    pub attempts: u32,
    pub backoff: Period,
    pub timeout: Period,
    pub on_dead: OnDead,
}

impl Settings {
    pub fn policy(&self, source: &Source, delivery: Delivery) -> Policy {
        let (batch, concurrency) = match delivery {
            _ if source.is_schedule() => (1, 1),
            Delivery::Batch => (100, 4),
            Delivery::Each => (1000, 4),
        };
        Policy {
            paused: self.paused.unwrap_or(false),
            batch: self.batch.unwrap_or(batch),
            concurrency: self.concurrency.unwrap_or(concurrency),
            attempts: self.attempts.unwrap_or(10),
            backoff: self.backoff.unwrap_or(Period::seconds(1)),
            timeout: self.timeout.unwrap_or(Period::seconds(30)),
            on_dead: self.on_dead.unwrap_or_default(),
        }
    }

    /// Checks that each setting is in range and means something for this kind of trigger.
    pub fn validate(&self, source: &Source) -> Result<(), Invalid> {
        let hour = Period::seconds(3600);
        check_range("batch", self.batch, 1..=10_000)?;
        check_range("concurrency", self.concurrency, 1..=256)?;
        check_range("attempts", self.attempts, 1..=10_000)?;
        check_range("backoff", self.backoff, Period::millis(10)..=hour)?;
        check_range("timeout", self.timeout, Period::millis(10)..=hour)?;
        require!(self.every.is_none_or(|every| every >= Period::millis(100)), "`every` must be 100ms or more");

        let schedule = source.is_schedule();
        let deadline = matches!(source, Source::Deadline(_));
        for (name, given, applies) in [
            ("batch", self.batch.is_some(), !schedule),
            ("concurrency", self.concurrency.is_some(), !schedule),
            ("on-dead", self.on_dead.is_some(), matches!(source, Source::Queue { .. })),
            ("every", self.every.is_some(), schedule),
            ("offset", self.offset.is_some(), deadline),
            ("since", self.since.is_some(), deadline),
        ] {
            require!(applies || !given, "`{name}` does not apply to a {source} trigger");
        }
        Ok(())
    }
}

fn check_range<T: PartialOrd + Display>(name: &str, value: Option<T>, range: RangeInclusive<T>) -> Result<(), Invalid> {
    if let Some(value) = value {
        require!(range.contains(&value), "`{name}` must be from {} to {}, not {value}", range.start(), range.end());
    }
    Ok(())
}
