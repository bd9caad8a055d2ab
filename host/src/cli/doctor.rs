//! `tickhost doctor`.

use std::io::Write;

use crate::{
    config::DatabaseOptions,
    db::{
        Db,
        doctor::{Finding, Findings, Level},
    },
    domain::{printable, time::Period},
    service::doctor::Doctor,
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    database: DatabaseOptions,

    /// Report transactions that are older than this
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    old_transaction: Period,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(Options { database, old_transaction, json }: Options) -> anyhow::Result<()> {
    let mut doctor =
        Doctor { zone: database.column_zone.as_ref(), old: old_transaction, findings: Findings::default() };
    match Db::inspect(&database.url).await {
        Err(error) => doctor.findings.note("connection", Level::Fail, error),
        Ok(db) => {
            if let Err(error) = doctor.examine(&db).await {
                doctor.findings.note("database", Level::Fail, error);
            }
            db.close().await;
        }
    }

    let mut out = std::io::stdout().lock();
    if json {
        writeln!(out, "{}", serde_json::json!({ "findings": doctor.findings }))?;
    } else {
        for Finding { check, level, message } in &doctor.findings.0 {
            writeln!(out, "{level:<5} {check:<13} {}", printable(message))?;
        }
    }
    let failures = doctor.findings.0.iter().filter(|finding| finding.level == Level::Fail).count();
    anyhow::ensure!(failures == 0, "{failures} of the checks failed");
    Ok(())
}
