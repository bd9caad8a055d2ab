//! Scenarios: a plugin's tests, as files that are the same for every language.
//!
//! They go through the same claims, runs and commits as a host's tasks. Only the scheduler's loops are
//! missing: the [`stage`] claims until nothing is due, and then moves its clock to what is due next.

mod expect;
mod file;
mod pattern;
mod stage;
mod step;
mod stubs;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

pub use self::file::Scenario;
use self::stage::Stage;
use crate::db::scratch;

/// Ctrl-C. The scratch database has been removed.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// What scenarios are played with.
pub struct Cast<'a> {
    pub component: &'a [u8],
    /// The URL of a database server, in place of a temporary file.
    pub server: Option<&'a str>,
    /// Also plays it with every run aborted once, and compares the ends.
    pub faults: bool,
}

impl Cast<'_> {
    pub fn dialect(&self) -> &'static str {
        scratch::kind(self.server)
    }

    /// `schema` is the SQL that creates the tables.
    pub async fn play(&self, scenario: &Scenario, schema: &str) -> Result<()> {
        let calm = self.play_once(scenario, schema, false).await?;
        if self.faults {
            let troubled = self.play_once(scenario, schema, true).await.context("with every run aborted once")?;
            let only = |sign, these: &[String], those: &[String]| {
                these.iter().filter(|row| !those.contains(row)).map(|row| format!("\n  {sign} {row}")).join("")
            };
            ensure!(
                calm == troubled,
                "with every run aborted once, it ends differently:{}{}",
                only('-', &calm, &troubled),
                only('+', &troubled, &calm)
            );
        }
        Ok(())
    }

    /// Returns the rows that it ends with.
    async fn play_once(&self, scenario: &Scenario, schema: &str, aborts: bool) -> Result<Vec<String>> {
        let database = scratch::create(self.server).await.context("cannot create a scratch database")?;
        let played = async {
            let mut stage = Stage::set(database.url(), scenario, schema, self.component, aborts).await?;
            for (number, step) in (1..).zip(&scenario.steps) {
                let name = step.name.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
                step.take(&mut stage).await.with_context(|| format!("step {number}{name}"))?;
            }
            stage.end().await
        };
        let played = tokio::select! {
        played = played => played,
        _ = tokio::signal::ctrl_c() => Err(Interrupted.into()),
        };
        database.remove().await?;
        played
    }
}
