//! A host with one plugin, a clock that stands still, and no network.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use itertools::Itertools;
use serde_json::Value;

use super::{file::Scenario, stubs::Stubs};
use crate::{
    Clock, Config, app,
    db::{Purpose, statement_log, statement_log::StatementLog},
    domain::{
        access::{
            grant::Approval,
            token::{Role, Token},
        },
        data::time_format,
        plugin::manifest::Access,
        printable, time,
        time::Timestamp,
        trigger::Trigger,
    },
    egress::Egress,
    protocol::{dry_run::Statement, plugin::PluginName, trigger::TriggerName},
    service::{change::Caller, lookup, plugins, plugins::install},
    store,
    tables::raw,
    worker::{Batch, ScanPosition, Worker},
};

pub const APPROVAL: Approval = Approval { approve: true, private: true };
const START: &str = "2030-01-01T00:00:00Z";
/// The most rounds of claims in one step. A year of an hourly schedule needs far fewer.
const MAX_ROUNDS: u32 = 50_000;

pub struct TestHost {
    pub admin: Caller,
    pub plugin: PluginName,
    pub stubs: Arc<Stubs>,
    pub shows_sql: bool,
    worker: Worker,
    /// Whether each run is rolled back once before it runs for good.
    aborts: bool,
}

impl TestHost {
    /// Opens a host on `database`, creates the tables and uploads the plugin.
    pub async fn start(
        database: &str,
        scenario: &Scenario,
        schema: &str,
        component: &[u8],
        aborts: bool,
    ) -> Result<Self> {
        // A fixed seed makes jitter the same each time.
        fastrand::seed(1);
        let secret_key = "0".repeat(64);
        // With so long a poll interval, a claim reports a deadline's next row however far off it is.
        let mut config = Config::try_parse_from([
            "test",
            "--database",
            database,
            "--look-every",
            "36500d",
            "--secret-key",
            &secret_key,
        ])?;
        config.database.column_zone = scenario.column_zone.as_deref().map(time_format::column_zone).transpose()?;
        let start = scenario.start.map_or(time::parse(START)?, |start| start.0);
        let clock = Clock::manual(start);
        let stubs = Arc::<Stubs>::default();
        let host = app::open(config, clock, Egress::new(Some(stubs.clone()))).await?;

        let mut tx = host.db.begin(Purpose::Bookkeeping).await?;
        // A fixed deployment id makes idempotency keys the same each time.
        store::deployment::set_id(&mut tx, "scenario").await?;
        tx.script(schema).await.context("the schema")?;
        tx.commit().await?;

        let token = Token {
            name: "scenario".into(),
            role: Role::Admin,
            team: None,
            plugin: None,
            trigger: None,
            expires_at: None,
        };
        let admin = Caller { host: Arc::clone(&host), token };
        let (_, plugin) = install::upload(&admin, "default".into(), component, APPROVAL).await.context("the plugin")?;
        if let Some(waiting) = plugins::show(&host, &plugin).await?.waiting {
            bail!("the plugin: {}", waiting.reason);
        }
        Ok(Self { admin, plugin, stubs, shows_sql: false, worker: Worker::new(host), aborts })
    }

    pub fn clock(&self) -> &Clock {
        self.admin.host.db.clock()
    }

    pub fn trigger_name(&self, trigger: &str) -> TriggerName {
        TriggerName { team: self.plugin.team.clone(), plugin: self.plugin.plugin.clone(), trigger: trigger.to_owned() }
    }

    pub async fn triggers(&self) -> Result<Vec<Trigger>> {
        let conn = &mut self.admin.host.db.read().await?;
        let plugin = lookup::plugin(conn, &self.plugin).await?;
        Ok(store::trigger::of_plugin(conn, plugin.id).await?)
    }

    /// Runs all that comes due up to `end`, each at its time.
    pub async fn run_until(&self, end: Timestamp) -> Result<()> {
        ensure!(end >= self.clock().now(), "the clock is at {:?} already", self.clock().now());
        let triggers = self.triggers().await?;
        let unpaused = triggers.into_iter().filter(|trigger| !trigger.policy().paused).map(Arc::new).collect_vec();
        let mut last_busy = "";
        for _ in 0..MAX_ROUNDS {
            let now = self.clock().now();
            let mut next = Timestamp::MAX_UTC;
            for trigger in &unpaused {
                let claim = self.worker.claim(Arc::clone(trigger), &mut ScanPosition::default()).await?;
                if let Some(due) = claim.next {
                    next = next.min(due);
                }
                if let Some(batch) = claim.batch {
                    last_busy = &trigger.name;
                    next = now;
                    self.run_batch(&trigger.name, batch).await?;
                }
            }
            self.clock().set(next.clamp(now, end));
            if next > end {
                return Ok(());
            }
        }
        bail!(
            "it is still busy at {:?}, lately with `{last_busy}`: pause that trigger, or take a shorter step",
            self.clock().now()
        )
    }

    /// Runs a batch. If runs are to be aborted, it first runs the batch and rolls it back.
    async fn run_batch(&self, trigger: &str, batch: Batch) -> Result<()> {
        let requests = &self.stubs.requests;
        let db = &self.admin.host.db;
        let earlier = requests.lock().len();
        let mut aborted = Vec::new();
        if self.aborts {
            let sequences = db.engine().raw_tables.save_sequences(&mut db.read().await?).await?;
            self.worker.run_and_roll_back(&batch).await;
            db.read().await?.script(&sequences).await?;
            aborted = requests.lock().split_off(earlier);
        }
        let (_, log) = statement_log::record(Box::pin(self.worker.run(batch))).await;
        if self.shows_sql {
            show(trigger, self.clock().now(), log);
        }
        if let Some(error) = self.stubs.unanswered.lock().take() {
            bail!(error);
        }
        if self.aborts {
            let sent = &requests.lock()[earlier..];
            // The aborted run did not send the requests after a checkpoint, but they may be repeated all the same.
            for request in aborted.iter().chain(sent) {
                check_repeat(request, sent)?;
            }
        }
        Ok(())
    }

    /// Closes the database, and returns the final rows of the plugin's tables.
    ///
    /// The rows have only the columns that the plugin writes, since others may have a default that differs each time.
    pub async fn finish(self) -> Result<Vec<String>> {
        let mut conn = self.admin.host.db.read().await?;
        let mut rows = Vec::new();
        let version = lookup::plugin(&mut conn, &self.plugin).await?.active.context("the plugin is not active")?;
        for table in store::plugin::version(&mut conn, version).await?.manifest.tables {
            let written =
                table.columns.into_iter().filter(|column| column.access.iter().any(|&access| access != Access::Read));
            let columns = written.map(|column| column.name).collect_vec();
            let table_rows = raw::rows(&mut conn, &table.name, &columns).await?;
            rows.extend(table_rows.iter().map(|row| format!("{} {row}", table.name)).sorted());
        }
        drop(conn);
        self.admin.host.db.close().await;
        Ok(rows)
    }
}

fn show(trigger: &str, now: Timestamp, log: StatementLog) {
    println!("{now:?} {trigger}");
    for statement in log.statements {
        println!("  {}", printable(&Statement::from(statement).to_string()));
    }
    if log.left_out > 0 {
        println!("  and {} more statements", log.left_out);
    }
}

/// Checks that the receiver of an aborted run's request can recognise the repeat of that request.
fn check_repeat(aborted: &Value, repeated: &[Value]) -> Result<()> {
    let method = aborted["method"].as_str().unwrap_or_default();
    let key = &aborted["headers"]["idempotency-key"];
    if matches!(method, "POST" | "PATCH") {
        let url = aborted["url"].as_str().unwrap_or_default();
        ensure!(
            !key.is_null(),
            "{method} {url} may be sent twice, and has no Idempotency-Key: give it the task's, or use an outbox"
        );
        let is_same =
            |request: &Value| request["headers"]["idempotency-key"] == *key && request["body"] == aborted["body"];
        ensure!(repeated.iter().any(is_same), "{method} {url} is sent again with another Idempotency-Key or body");
    }
    Ok(())
}
