//! The tunable part of a trigger. An admin's overrides lie over what the plugin declares, and
//! defaults lie under both.

use std::{collections::BTreeSet, fmt::Display, ops::RangeInclusive};

use chrono::NaiveDate;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use super::{Declaration, Delivery, Source, rate::Rate};
use crate::domain::{
    Invalid,
    access::provider::Provider,
    invalid, require,
    schedule::{
        Missed, Overlap, Schedule,
        cron::{Dialect, OnGap, OnRepeat},
    },
    task::{event::check_pointer, webhook::check_header_name},
    time,
    time::{Period, Timestamp, zone::Zone},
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

            /// The names of all settings, given or not.
            pub fn names() -> impl Iterator<Item = String> {
                [$(stringify!($field)),+].into_iter().map(|field| field.replace('_', "-"))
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
    /// The most tasks that start in a time, across all hosts.
    #[schema(value_type = Option<String>, example = "100/s")]
    rate: Rate,
    /// Queues and outboxes: whether a dead task holds back its key.
    on_dead: OnDead,
    /// Queues: the number of stored events at which requests are turned away.
    depth: u32,
    /// Queues: a JSON pointer to the events inside each document that is posted.
    envelope: String,
    /// Queues: whose signature a request without a token has.
    provider: Provider,
    /// Queues: the headers of a request that its events get, in their member `_headers`.
    #[serde(deserialize_with = "list_of_names")]
    headers: Vec<String>,
    /// Fixed-rate and fixed-delay: the interval.
    every: Period,
    /// Crons: the expression.
    cron: String,
    /// Crons: where the expression is from.
    dialect: Dialect,
    on_gap: OnGap,
    on_repeat: OnRepeat,
    /// Schedules: the zone of wall-clock times and dates. Deadlines on dates: where the days start.
    zone: Zone,
    missed: Missed,
    overlap: Overlap,
    /// Schedules: each run starts up to so much later, at random.
    jitter: Period,
    /// Schedules: no occurrence is before this.
    #[schema(value_type = Option<String>, format = DateTime)]
    #[serde(deserialize_with = "time::typed_if_any")]
    start: Timestamp,
    /// Schedules: no occurrence is after this.
    #[schema(value_type = Option<String>, format = DateTime)]
    #[serde(deserialize_with = "time::typed_if_any")]
    end: Timestamp,
    /// Schedules: local dates on which occurrences are skipped.
    #[schema(value_type = Option<Vec<NaiveDate>>)]
    exclude: BTreeSet<NaiveDate>,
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
#[derive(Debug, Clone, Copy, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "kebab-case")]
pub struct Policy {
    pub paused: bool,
    pub batch: u32,
    pub concurrency: u32,
    pub attempts: u32,
    pub backoff: Period,
    pub timeout: Period,
    #[schema(value_type = Option<String>)]
    pub rate: Option<Rate>,
    pub on_dead: OnDead,
    pub depth: u32,
}

impl Settings {
    pub fn policy(&self, declared: &Declaration) -> Policy {
        let source = &declared.source;
        let is_outbox = *source == Source::Outbox;
        let default_batch = match declared.delivery {
            _ if is_outbox => 8,
            _ if source.is_schedule() || declared.never_shares() => 1,
            Delivery::Batch => 100,
            Delivery::Each => 1000,
        };
        let default_concurrency = if is_outbox { 16 } else { 4 };
        // Forty attempts last for over a day, so that messages outlive a receiver's outage.
        let default_attempts = if is_outbox { 40 } else { 10 };
        let one_at_a_time = source.is_schedule() && self.overlap != Some(Overlap::Allow);
        Policy {
            paused: self.paused.unwrap_or(false),
            batch: self.batch.unwrap_or(default_batch),
            concurrency: if one_at_a_time { 1 } else { self.concurrency.unwrap_or(default_concurrency) },
            attempts: self.attempts.unwrap_or(default_attempts),
            backoff: self.backoff.unwrap_or(Period::seconds(1)),
            timeout: self.timeout.unwrap_or(Period::seconds(30)),
            rate: self.rate,
            on_dead: self.on_dead.unwrap_or_default(),
            depth: self.depth.unwrap_or(1_000_000),
        }
    }

    /// Checks that each setting is in range and means something for this kind of trigger.
    pub fn validate(&self, source: &Source) -> Result<(), Invalid> {
        let hour = Period::seconds(3600);
        check_range("batch", self.batch, 1..=10_000)?;
        check_range("concurrency", self.concurrency, 1..=256)?;
        check_range("attempts", self.attempts, 1..=10_000)?;
        check_range("depth", self.depth, 1..=u32::MAX)?;
        self.envelope.as_deref().map(check_pointer).transpose()?;
        self.headers.iter().flatten().try_for_each(|name| check_header_name(name))?;
        require!(self.headers.as_ref().is_none_or(|names| names.len() <= 20), "`headers` may have 20 names");
        check_range("backoff", self.backoff, Period::millis(10)..=hour)?;
        check_range("timeout", self.timeout, Period::millis(10)..=hour)?;
        check_range("jitter", self.jitter, Period::seconds(0)..=Period::seconds(86_400))?;
        require!(self.exclude.as_ref().is_none_or(|dates| dates.len() <= 10_000), "`exclude` may have 10,000 dates");
        require!(self.every.is_none_or(|every| every >= Period::millis(100)), "`every` must be 100ms or more");

        for name in self.to_map().keys() {
            require!(Self::applies(name, source), "`{name}` does not apply to {source} triggers");
        }
        Schedule::new(source, self).map(drop)
    }

    /// Whether a setting means something for this kind of trigger.
    pub fn applies(name: &str, source: &Source) -> bool {
        match name {
            "batch" => !source.is_schedule() && *source != Source::Open,
            "on-dead" => source.is_ordered(),
            "depth" | "envelope" | "provider" | "headers" => matches!(source, Source::Queue(_)),
            "every" => source.is_ticking(),
            "cron" | "dialect" | "on-gap" | "on-repeat" => *source == Source::Cron,
            "zone" => source.is_schedule() || source.deadline().is_some(),
            "missed" | "overlap" | "jitter" | "start" | "end" | "exclude" => source.is_schedule(),
            "offset" | "since" => source.deadline().is_some(),
            _ => true,
        }
    }

    pub fn to_map(&self) -> Map<String, Value> {
        let Value::Object(map) = json!(self) else { unreachable!("settings are an object") };
        map
    }

    /// These settings with a JSON merge patch applied.
    pub fn patched(&self, patch: Map<String, Value>) -> Result<Self, Invalid> {
        let mut merged = self.to_map();
        merged.extend(patch);
        serde_path_to_error::deserialize(Value::Object(merged)).map_err(|error| invalid!("{error}"))
    }
}

fn check_range<T: PartialOrd + Display>(name: &str, value: Option<T>, range: RangeInclusive<T>) -> Result<(), Invalid> {
    if let Some(value) = value {
        require!(range.contains(&value), "`{name}` must be from {} to {}, not {value}", range.start(), range.end());
    }
    Ok(())
}

/// Reads a list, which a command line may give as one text with commas.
fn list_of_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a list of names")]
    enum Names {
        List(Vec<String>),
        Text(String),
    }
    Ok(Option::deserialize(deserializer)?.map(|names| match names {
        Names::List(names) => names,
        Names::Text(text) => text.split(',').map(|name| name.trim().to_owned()).collect(),
    }))
}
