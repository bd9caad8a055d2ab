//! Scenarios: a plugin's tests, as files that are the same for every language.
//!
//! Their tasks go through the same claims, runs and commits as a host's. Only the scheduler's loops are
//! missing: the [`test_host`] claims until nothing is due, and then moves its clock to what is due next.

mod expect;
mod file;
mod pattern;
mod step;
mod stubs;
mod test_host;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

pub use self::file::Scenario;
use self::test_host::TestHost;
use crate::db::scratch;

/// The user has pressed Ctrl-C. The scratch database has been removed.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// Runs scenarios on one plugin, each in a scratch database of its own.
pub struct Runner<'a> {
    pub component: &'a [u8],
    /// The URL of a database server, in place of a temporary file.
    pub server: Option<&'a str>,
    /// Whether to repeat each scenario with every run aborted once, and compare the final rows.
    pub faults: bool,
    /// Whether to print the statements of each run.
    pub shows_sql: bool,
}

impl Runner<'_> {
    /// The name that replaces `{database}` in the paths of a schema's files.
    pub fn dialect(&self) -> &str {
        scratch::kind(self.server)
    }

    /// Runs a scenario. `schema` is the SQL that creates its tables.
    pub async fn run(&self, scenario: &Scenario, schema: &str) -> Result<()> {
        let normal_rows = self.run_once(scenario, schema, false).await?;
        if self.faults {
            let faulted_rows = self.run_once(scenario, schema, true).await.context("with every run aborted once")?;
            ensure!(
                normal_rows == faulted_rows,
                "with every run aborted once, it ends differently:{}{}",
                diff_lines('-', &normal_rows, &faulted_rows),
                diff_lines('+', &faulted_rows, &normal_rows)
            );
        }
        Ok(())
    }

    /// Runs a scenario's steps in a new database, and returns the final rows.
    async fn run_once(&self, scenario: &Scenario, schema: &str, aborts: bool) -> Result<Vec<String>> {
        let database = scratch::create(self.server).await.context("cannot create a scratch database")?;
        let steps = async {
            let mut test_host = TestHost::start(database.url(), scenario, schema, self.component, aborts).await?;
            test_host.shows_sql = self.shows_sql && !aborts;
            for (number, step) in (1..).zip(&scenario.steps) {
                let name = step.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
                step.execute(&mut test_host).await.with_context(|| format!("step {number}{name}"))?;
            }
            test_host.finish().await
        };
        let result = tokio::select! {
            result = steps => result,
            _ = tokio::signal::ctrl_c() => Err(Interrupted.into()),
        };
        database.remove().await?;
        result
    }
}

/// Lists the `rows` that are not among `others`, each on a line that starts with `sign`.
fn diff_lines(sign: char, rows: &[String], others: &[String]) -> String {
    rows.iter().filter(|row| !others.contains(row)).map(|row| format!("\n  {sign} {row}")).join("")
}
