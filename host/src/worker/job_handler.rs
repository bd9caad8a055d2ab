//! Runs a job's statement for each task. It stands where a guest would.

use std::{ops::Range, sync::Arc, time::Duration};

use chrono::NaiveDate;
use serde::Deserialize;
use tokio::time::{Instant, timeout};

use super::driver::Handler;
use crate::{
    capability::{Report, Session},
    db,
    db::Purpose,
    domain::{
        task::Task,
        time::zone::Zone,
        trigger::{Trigger, job::Job},
    },
    run::{Abort, Run},
    store,
    tables::{JobSql, JobValues},
};

/// Time for the statements around a job's own, so that it is the job's limit that a slow one is told of.
const MARGIN: Duration = Duration::from_secs(1);
/// How long a statement is repeated before the run looks whether its job has been paused.
const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

pub struct JobHandler<'a> {
    job: &'a Job,
    /// The job's statement, parsed once for all of the run's tasks.
    sql: db::Result<Arc<JobSql>>,
    session: Session,
    /// The rows of all statements so far, and of those that have committed.
    rows: u64,
    committed_rows: u64,
    /// A statement has succeeded that tells its number of rows.
    has_counted: bool,
    /// When the job was last seen not to be paused.
    looked_at: Instant,
}

impl<'a> JobHandler<'a> {
    pub fn new(job: &'a Job, session: Session) -> Self {
        let parsed = JobSql::parse(session.tx.db.engine(), &job.sql);
        let sql = parsed.map(Arc::new).map_err(|error| db::Error::Other(error.0));
        Self { job, sql, session, rows: 0, committed_rows: 0, has_counted: false, looked_at: Instant::now() }
    }

    /// Ends the handler's work. The report has the rows that the run leaves changed, if it ends so.
    pub fn into_parts(self, abort: Option<&Abort>) -> (Session, Report) {
        let is_rolled_back = abort.is_some_and(|abort| !matches!(abort, Abort::DryRunCheckpoint));
        let mut report = Report::default();
        report.count_rows(self.committed_rows);
        report.commit();
        report.count_rows(self.rows - self.committed_rows);
        let rows = if is_rolled_back { self.committed_rows } else { self.rows };
        if self.has_counted {
            report.log = log(rows);
        }
        (self.session, report)
    }

    /// Runs the statement once, and returns its number of rows.
    async fn run_statement(&mut self, sql: &JobSql, values: &JobValues<'_>) -> Result<u64, Abort> {
        let name = self.session.tx.run.trigger.name.clone();
        let plugin = Arc::clone(&self.session.tx.plugin);
        if self.session.wants_plan(&name) {
            let lines = sql.explain(self.session.tx.conn().await?, &plugin.schema, values).await?;
            if !lines.is_empty() {
                self.session.note_plan(name, lines);
            }
        }

        let tx = &mut self.session.tx;
        let own_limit = self.job.time_limit.map(|limit| limit.min(tx.db.limits().run_time).duration());
        let limit = own_limit.unwrap_or(tx.db.transaction_time());
        let mut standalone = None;
        if self.job.no_transaction {
            standalone = Some(tx.db.begin(Purpose::Standalone).await?);
        } else {
            // The transaction opens first, so that waiting for it is not the statement's time.
            tx.conn().await?;
        }
        let _suspended = tx.stopwatch.suspend(limit + MARGIN);
        let conn = match &mut standalone {
            Some(conn) => conn,
            None => tx.conn().await?,
        };
        if own_limit.is_some() || self.job.no_transaction {
            conn.limit_statements(Some(limit)).await?;
        }

        // The database keeps to the limit too, and may be the first to say so.
        let began = Instant::now();
        match timeout(limit, sql.run(conn, &plugin.schema, values)).await {
            Ok(Ok(rows)) => {
                self.has_counted |= rows.is_some();
                Ok(rows.unwrap_or(0))
            }
            Ok(Err(error)) if began.elapsed() < limit => Err(error.into()),
            _ => {
                Err(Abort::TooSlow(format!("the statement took longer than {limit:?}: give its job a `--time-limit`")))
            }
        }
    }

    /// Commits what the run has done so far.
    async fn checkpoint(&mut self) -> Result<(), Abort> {
        if let Some(dry_run) = &mut self.session.dry_run {
            dry_run.met_checkpoint = true;
            return Err(Abort::DryRunCheckpoint);
        }
        let tx = &mut self.session.tx;
        let tasks = Arc::clone(&tx.run.tasks);
        let [task] = &tasks[..] else { return Err(Abort::NeedsOwnRun) };
        tx.checkpoint(task, None, &log(self.rows)).await?;
        self.committed_rows = self.rows;
        Ok(())
    }

    /// Ends the run if the job has been paused or changed since it began. Its task goes on in a later run.
    async fn heed_admin(&mut self, began_with: &Trigger) -> Result<(), Abort> {
        if self.looked_at.elapsed() < BETWEEN_LOOKS {
            return Ok(());
        }
        self.looked_at = Instant::now();
        let current = store::trigger::by_ids(self.session.tx.conn().await?, [began_with.id]).await?;
        let goes_on = |trigger: &Trigger| !trigger.policy().paused && trigger.declared == began_with.declared;
        if current.iter().any(goes_on) { Ok(()) } else { Err(Abort::JobChanged) }
    }
}

impl Handler for JobHandler<'_> {
    fn session(&mut self) -> &mut Session {
        &mut self.session
    }

    async fn handle(&mut self, run: &Run, tasks: Range<usize>) -> Result<(), Abort> {
        let sql = self.sql.clone()?;
        for task in &run.tasks[tasks] {
            let values = values(&run.trigger, task);
            loop {
                let rows = self.run_statement(&sql, &values).await?;
                self.rows += rows;
                if self.job.no_transaction {
                    self.committed_rows = self.rows;
                }
                if rows == 0 || !self.job.until_done {
                    break;
                }
                self.checkpoint().await?;
                self.heed_admin(&run.trigger).await?;
            }
        }
        Ok(())
    }
}

fn values<'a>(trigger: &Trigger, task: &'a Task) -> JobValues<'a> {
    /// A schedule's payload, whose date was fixed before the first attempt.
    #[derive(Deserialize)]
    struct Tick {
        date: NaiveDate,
    }
    let scheduled_at = trigger.timing().due(task.scheduled_at);
    let payload = task.payload.as_deref();
    let tick = payload.filter(|_| trigger.source().is_schedule()).and_then(|json| serde_json::from_str(json).ok());
    let date = match tick {
        Some(Tick { date }) => date,
        None => trigger.settings().zone.unwrap_or(Zone::UTC).local(scheduled_at).date(),
    };
    JobValues { scheduled_at, date, key: task.key.as_deref(), payload }
}

fn log(rows: u64) -> String {
    format!("info: {rows} {}\n", if rows == 1 { "row" } else { "rows" })
}
