//! What `describe` returns.

use super::{all, wit::manifest as wit};
use crate::domain::{
    Invalid,
    manifest::{Access, Column, Machine, Manifest, Table},
    settings::{OnDead, Settings},
    time::{self, Period},
    trigger::{Deadline, Declaration, Delivery, Source},
};

impl TryFrom<wit::Manifest> for Manifest {
    type Error = Invalid;

    fn try_from(manifest: wit::Manifest) -> Result<Self, Invalid> {
        let tables = manifest.tables.into_iter().map(Into::into).collect();
        let manifest = Self { name: manifest.name, tables, triggers: all(manifest.triggers)? };
        manifest.validate()?;
        Ok(manifest)
    }
}

impl From<wit::Table> for Table {
    fn from(table: wit::Table) -> Self {
        Self { name: table.name, key: table.key, columns: table.columns.into_iter().map(Into::into).collect() }
    }
}

impl From<wit::Column> for Column {
    fn from(column: wit::Column) -> Self {
        let flags = [
            (wit::Access::READ, Access::Read),
            (wit::Access::INSERT, Access::Insert),
            (wit::Access::UPDATE, Access::Update),
        ];
        Self {
            name: column.name,
            access: flags
                .into_iter()
                .filter(|(flag, _)| column.access.contains(*flag))
                .map(|(_, access)| access)
                .collect(),
            instant: column.instant,
            machine: column.machine.map(|wit::Machine { initial, edges }| Machine { initial, edges }),
        }
    }
}

impl TryFrom<wit::Trigger> for Declaration {
    type Error = Invalid;

    fn try_from(wit::Trigger { name, source, delivery, settings }: wit::Trigger) -> Result<Self, Invalid> {
        let (source, settings) =
            source_and_settings(source, settings).map_err(|error| error.within(format_args!("trigger `{name}`")))?;
        let delivery = match delivery {
            wit::Delivery::Each => Delivery::Each,
            wit::Delivery::Batch => Delivery::Batch,
        };
        Ok(Self { name, source, delivery, settings })
    }
}

/// The parts of a source that an admin may override become settings.
fn source_and_settings(source: wit::Source, declared: wit::Settings) -> Result<(Source, Settings), Invalid> {
    let period = |micros: Option<u64>| micros.map(Period::from_micros).transpose();
    let mut settings = Settings {
        batch: declared.batch,
        concurrency: declared.concurrency,
        attempts: declared.attempts,
        backoff: period(declared.backoff)?,
        timeout: period(declared.timeout)?,
        on_dead: declared.on_dead.map(|on_dead| match on_dead {
            wit::OnDead::Hold => OnDead::Hold,
            wit::OnDead::Continue => OnDead::Continue,
        }),
        ..Settings::default()
    };
    let source = match source {
        wit::Source::FixedRate(every) => {
            settings.every = period(Some(every))?;
            Source::FixedRate
        }
        wit::Source::FixedDelay(every) => {
            settings.every = period(Some(every))?;
            Source::FixedDelay
        }
        wit::Source::Deadline(wit::Deadline { table, column, filter, columns, offset, since }) => {
            settings.offset = Some(Period::from_micros(offset)?);
            settings.since = since.map(time::from_micros).transpose()?;
            Source::Deadline(Deadline { table, column, filter: filter.try_into()?, columns })
        }
        wit::Source::Timer => Source::Timer,
        wit::Source::Queue(wit::Queue { order_key }) => Source::Queue { order_key },
    };
    Ok((source, settings))
}
