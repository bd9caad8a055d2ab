//! Converts what `describe` returns.

use std::collections::BTreeSet;

use chrono::NaiveDate;

use super::{all, data, wit::manifest as wit};
use crate::domain::{
    Invalid,
    data::value::Kind,
    plugin::{
        manifest::{Access, Column, Function, Machine, Manifest, Table},
        settings::Setting,
    },
    schedule::{
        Missed, Overlap,
        cron::{Dialect, OnGap, OnRepeat},
    },
    task::event::Pointers,
    time,
    time::Period,
    trigger::{
        Deadline, Declaration, Delivery, Source,
        rate::Rate,
        settings::{OnDead, Settings},
    },
};

same_cases! {
    wit::Delivery => Delivery { Each, Batch }
    wit::Access => Access { Read, Insert, Update }
    wit::Kind => Kind { Boolean, Integer, Float, Decimal, Text, Bytes, Uuid, Json, Date, Instant }
    wit::OnDead => OnDead { Hold, Continue }
    wit::Dialect => Dialect { Unix, Spring, Quartz }
    wit::OnGap => OnGap { Shift, Skip }
    wit::OnRepeat => OnRepeat { First, Second, Both }
    wit::Missed => Missed { Once, All, Skip }
    wit::Overlap => Overlap { Wait, Skip, Allow }
}

impl TryFrom<wit::Manifest> for Manifest {
    type Error = Invalid;

    fn try_from(manifest: wit::Manifest) -> Result<Self, Invalid> {
        let tables = manifest.tables.into_iter().map(Into::into).collect();
        let mut origins = Vec::new();
        let mut url_settings = Vec::new();
        for origin in manifest.origins {
            match origin {
                wit::Origin::Fixed(origin) => origins.push(origin.parse()?),
                wit::Origin::Setting(name) => url_settings.push(name),
            }
        }
        Ok(Self {
            settings: manifest.settings.into_iter().map(Into::into).collect(),
            origins,
            url_settings,
            name: manifest.name,
            tables,
            functions: all(manifest.functions)?,
            queries: Vec::new(),
            triggers: all(manifest.triggers)?,
        })
    }
}

impl From<wit::Setting> for Setting {
    fn from(wit::Setting { name, description, default, secret }: wit::Setting) -> Self {
        Self { name, description, default, secret }
    }
}

impl From<wit::Table> for Table {
    fn from(table: wit::Table) -> Self {
        Self {
            name: table.name,
            key: table.key,
            columns: table.columns.into_iter().map(Into::into).collect(),
            delete: table.delete,
        }
    }
}

impl TryFrom<wit::Function> for Function {
    type Error = Invalid;

    fn try_from(function: wit::Function) -> Result<Self, Invalid> {
        Ok(Self { name: function.name, time_limit: Period::from_micros(function.time_limit)? })
    }
}

impl From<wit::Column> for Column {
    fn from(column: wit::Column) -> Self {
        Self {
            name: column.name,
            access: column.access.into_iter().map(Into::into).collect(),
            kind: column.kind.map(Into::into),
            machine: column.machine.map(|wit::Machine { initial, edges }| Machine { initial, edges }),
        }
    }
}

impl TryFrom<wit::Trigger> for Declaration {
    type Error = Invalid;

    fn try_from(wit::Trigger { name, source, delivery, calls_http, settings }: wit::Trigger) -> Result<Self, Invalid> {
        let (source, settings) =
            source_and_settings(source, settings).map_err(|error| error.within(format_args!("trigger `{name}`")))?;
        Ok(Self { name, source, delivery: delivery.into(), calls_http, settings, job: None })
    }
}

/// Converts a trigger's source and settings. The parts of a source that an admin may override become settings.
fn source_and_settings(source: wit::Source, declared: wit::Settings) -> Result<(Source, Settings), Invalid> {
    let period = |micros: Option<u64>| micros.map(Period::from_micros).transpose();
    let instant = |micros: Option<i64>| micros.map(time::from_micros).transpose();
    let rate = |(tasks, per)| Rate::new(tasks, Period::from_micros(per)?);
    let mut settings = Settings {
        batch: declared.batch,
        concurrency: declared.concurrency,
        attempts: declared.attempts,
        backoff: period(declared.backoff)?,
        timeout: period(declared.timeout)?,
        rate: declared.rate.map(rate).transpose()?,
        depth: declared.depth,
        envelope: declared.envelope,
        on_dead: declared.on_dead.map(Into::into),
        zone: declared.zone.as_deref().map(str::parse).transpose()?,
        missed: declared.missed.map(Into::into),
        overlap: declared.overlap.map(Into::into),
        jitter: period(declared.jitter)?,
        start: instant(declared.start)?,
        end: instant(declared.end)?,
        exclude: excluded_dates(declared.exclude)?,
        ..Settings::default()
    };
    let source = match source {
        wit::Source::Cron(wit::Cron { expression, dialect, on_gap, on_repeat }) => {
            settings.cron = Some(expression);
            settings.dialect = dialect.map(Into::into);
            settings.on_gap = on_gap.map(Into::into);
            settings.on_repeat = on_repeat.map(Into::into);
            Source::Cron
        }
        wit::Source::FixedRate(every) => {
            settings.every = period(Some(every))?;
            Source::FixedRate
        }
        wit::Source::FixedDelay(every) => {
            settings.every = period(Some(every))?;
            Source::FixedDelay
        }
        wit::Source::Deadline(wit::Deadline { table, base, column, filter, columns, offset, since }) => {
            settings.offset = Some(Period::from_micros(offset)?);
            settings.since = instant(since)?;
            Source::Deadline(Deadline { table, base, column, filter: filter.try_into()?, columns, chosen: None })
        }
        wit::Source::Timer => Source::Timer,
        wit::Source::Queue(wit::Queue { order_key, id }) => Source::Queue(Pointers { order_key, id }),
        wit::Source::Outbox => Source::Outbox,
        wit::Source::Open => Source::Open,
    };
    Ok((source, settings))
}

/// Converts the dates that a schedule excludes. An empty list leaves the setting unset.
fn excluded_dates(days: Vec<i32>) -> Result<Option<BTreeSet<NaiveDate>>, Invalid> {
    let dates = days.into_iter().map(data::date).collect::<Result<BTreeSet<_>, _>>()?;
    Ok(if dates.is_empty() { None } else { Some(dates) })
}
