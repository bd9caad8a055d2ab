//! Converts between a job as users describe it and its trigger.

use crate::{
    db::Conn,
    domain::{
        data::filter::Filter,
        invalid, require,
        task::event::Pointers,
        trigger::{Deadline, Declaration, Source, Trigger, job::Job, settings::Settings},
    },
    protocol::job::JobSetup,
    service::Result,
    tables,
};

/// A job's trigger, and its overrides.
pub async fn to_trigger(conn: &mut Conn, setup: JobSetup) -> Result<(Declaration, Settings)> {
    let JobSetup { sql, cron, every, delay, deadline, condition, timer, queue, mut settings, .. } = setup;
    let kinds = [cron.is_some(), every.is_some(), delay.is_some(), deadline.is_some(), timer, queue];
    require!(
        kinds.into_iter().filter(|&is_given| is_given).count() == 1,
        "a job needs exactly one of `cron`, `every`, `delay`, `deadline`, `timer` and `queue`"
    );
    require!(deadline.is_some() || condition.is_none(), "`where` is for a job that has a `deadline`");
    require!(
        settings.cron.is_none() && settings.every.is_none(),
        "`cron` and `every` are not among a job's `settings`"
    );

    let source = match deadline {
        Some(column) => Source::Deadline(to_deadline(conn, &column, condition).await?),
        None if cron.is_some() => Source::Cron,
        None if every.is_some() => Source::FixedRate,
        None if delay.is_some() => Source::FixedDelay,
        None if timer => Source::Timer,
        None => Source::Queue(Pointers::default()),
    };
    settings.cron = cron;
    settings.every = every.or(delay);
    let JobSetup { until_done, no_transaction, time_limit, .. } = setup;
    Ok((Job { sql, until_done, no_transaction, time_limit }.declaration(source), settings))
}

async fn to_deadline(conn: &mut Conn, column: &str, condition: Option<String>) -> Result<Deadline> {
    let (table, column) = column.rsplit_once('.').ok_or_else(|| invalid!("write `deadline` as TABLE.COLUMN"))?;
    let condition = match condition {
        Some(sql) => Some(tables::check_condition(conn, table, &sql).await?),
        None => None,
    };
    let key = tables::row_key(conn, table).await?;
    Ok(Deadline::of_job(table.into(), key, column.into(), condition))
}

/// The description of a trigger, if it is a job.
pub fn of_trigger(trigger: &Trigger) -> Option<JobSetup> {
    let Job { sql, until_done, no_transaction, time_limit } = trigger.job()?.clone();
    let mut settings = trigger.overrides.clone();
    let cron = settings.cron.take();
    let interval = settings.every.take();
    let mut setup = JobSetup { sql, cron, until_done, no_transaction, time_limit, settings, ..JobSetup::default() };
    match trigger.source() {
        Source::FixedRate => setup.every = interval,
        Source::FixedDelay => setup.delay = interval,
        Source::Timer => setup.timer = true,
        Source::Queue(_) => setup.queue = true,
        Source::Deadline(Deadline { table, column, filter, .. }) => {
            setup.deadline = Some(format!("{table}.{column}"));
            if let Filter::Sql(condition) = filter {
                setup.condition = Some(condition.clone());
            }
        }
        Source::Cron | Source::Outbox | Source::Open => {}
    }
    Some(setup)
}
