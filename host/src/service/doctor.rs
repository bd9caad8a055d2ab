//! Checks a database for what would stop a host, mislead it or slow it down. It changes nothing.

use chrono::{TimeDelta, Utc};
use serde::Serialize;

use super::registry;
use crate::{
    domain::{
        id::VersionId,
        time::Period,
        time_format::TimeFormat,
        zone::{RULES, Zone},
    },
    store::{
        self, Conn, Db,
        data::{self, Reading, Schema, Watch},
        db::{
            self, Dialect,
            migration::{self, FORMAT, Stored},
        },
        diagnosis,
        plugin::Plugin,
    },
};

const TOLERATED_SKEW: TimeDelta = TimeDelta::seconds(1);

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    Ok,
    Warn,
    Fail,
}

pub struct Doctor<'a> {
    pub zone: Option<&'a Zone>,
    /// A transaction that is older than this is reported.
    pub old: Period,
    pub findings: Vec<Finding>,
}

impl Doctor<'_> {
    pub fn note(&mut self, check: &'static str, level: Level, message: impl ToString) {
        self.findings.push(Finding { check, level, message: message.to_string() });
    }

    /// Notes that a check has found nothing, if it has not.
    fn otherwise(&mut self, check: &'static str, message: &str) {
        if !self.findings.iter().any(|finding| finding.check == check) {
            self.note(check, Level::Ok, message);
        }
    }

    pub async fn examine(&mut self, db: &Db) -> store::Result<()> {
        let conn = &mut db.read().await?;
        self.note("connection", Level::Ok, diagnosis::server(conn).await?);
        self.clock(conn).await?;
        self.note("zone rules", Level::Ok, format_args!("release {} ({})", RULES.version, RULES.origin));
        if db.dialect() == Dialect::Postgres {
            self.postgres(conn, db.is_pooled()).await?;
        }
        if !self.tables(conn).await? {
            return Ok(());
        }
        for plugin in store::plugin::all(conn).await? {
            for version in [plugin.active, plugin.waiting].into_iter().flatten() {
                self.plugin(conn, db, &plugin, version).await?;
            }
        }
        // What is missing could not be checked.
        if self.findings.iter().any(|finding| finding.check == "plugins") {
            return Ok(());
        }
        self.note("plugins", Level::Ok, "each finds the tables, types and privileges that it needs");
        self.otherwise("indexes", "no deadline lacks one");
        self.otherwise("time columns", "none that a plugin uses is without a zone");
        Ok(())
    }

    /// Tells whether the host's tables are there to be read.
    async fn tables(&mut self, conn: &mut Conn) -> store::Result<bool> {
        let (level, message) = match migration::inspect(conn).await {
            Ok(Stored::Format(FORMAT)) => return Ok(true),
            Ok(Stored::Nothing) => (Level::Ok, "no host has started on this database yet".into()),
            Ok(Stored::Empty) => {
                (Level::Ok, "the host's tables are empty, and its next start makes them afresh".into())
            }
            Ok(Stored::Format(format)) => {
                (Level::Warn, format!("they are not checked until a host has migrated its tables from format {format}"))
            }
            Err(error) => (Level::Fail, error.to_string()),
        };
        self.note("plugins", level, message);
        if let Some(name) = migration::publication(conn).await? {
            self.note("publications", Level::Fail, db::OpenError::Publication(name));
        }
        Ok(false)
    }

    async fn clock(&mut self, conn: &mut Conn) -> store::Result<()> {
        let (before, database, after) = (Utc::now(), conn.now().await?, Utc::now());
        let skew = before + (after - before) / 2 - database;
        let level = if skew.abs() > TOLERATED_SKEW { Level::Warn } else { Level::Ok };
        self.note(
            "clock",
            level,
            format_args!(
                "this machine is {:+} ms from the database, whose clock decides what is due",
                skew.num_milliseconds()
            ),
        );
        Ok(())
    }

    async fn postgres(&mut self, conn: &mut Conn, pooled: bool) -> store::Result<()> {
        match diagnosis::role(conn).await? {
            (_, Some(statement)) => self.note(
                "privileges",
                Level::Fail,
                format_args!("the role cannot keep the host's tables: {statement}"),
            ),
            (true, None) => {
                self.note("privileges", Level::Warn, "the role is a superuser, which the host does not need")
            }
            (false, None) => self.note("privileges", Level::Ok, "the role can keep the host's tables"),
        }
        match pooled {
            true => self.note(
                "pooler",
                Level::Warn,
                "one in transaction mode: the host prepares no statements, and polls each second",
            ),
            false => self.note("pooler", Level::Ok, "none, or one in session mode"),
        }
        for holdback in diagnosis::holdbacks(conn, self.old.delta().num_seconds()).await? {
            let age = holdback
                .seconds
                .map_or("is far behind".into(), |seconds| format!("is {} old", Period::seconds(seconds)));
            self.note(
                "vacuum",
                Level::Warn,
                format_args!("{} {age}, and keeps dead rows from being cleared", holdback.what),
            );
        }
        self.otherwise("vacuum", "no old transaction holds it back");
        Ok(())
    }

    async fn plugin(&mut self, conn: &mut Conn, db: &Db, plugin: &Plugin, version: VersionId) -> store::Result<()> {
        let triggers = store::trigger::of_plugin(conn, plugin.id).await?;
        let manifest = registry::manifest(conn, version, &triggers).await;
        let (name, manifest) = (&plugin.name, manifest.map_err(|error| db::Error::Other(error.to_string()))?);
        let schema = Schema::bind(conn, &manifest, Reading { zone: self.zone, accepts_hidden_rows: true }).await?;
        for fault in schema.faults(conn, &manifest).await? {
            let check = if matches!(fault, data::Error::NeedsAdmin(_)) { "time columns" } else { "plugins" };
            self.note(check, Level::Fail, format_args!("{name}: {fault}"));
        }
        for (column, format) in schema.zoneless_columns() {
            let reading = match format {
                TimeFormat::Local(zone) => format!("times without an offset are read in {zone}"),
                TimeFormat::Epoch(unit) => format!("numbers are read as {unit} since 1970"),
            };
            self.note("time columns", Level::Ok, format_args!("{name}: in `{column}`, {reading}"));
        }
        for table in schema.tables_with_hidden_rows() {
            self.note(
                "privileges",
                Level::Warn,
                format_args!("{name}: row-level security may hide rows of `{table}` from the host"),
            );
        }
        for declared in &manifest.triggers {
            if let Some(statement) = declared.source.deadline().and_then(|deadline| schema.missing_index(deadline)) {
                let message = format!("{plugin}/{} reads its whole table each second: {statement}", declared.name);
                self.note("indexes", Level::Warn, message);
            }
        }
        for trigger in triggers.iter().filter(|trigger| !trigger.retired && plugin.active == Some(version)) {
            let Ok(Some(watch)) = Watch::of(trigger, &schema, db.clock().now()) else { continue };
            for row in watch.unreadable(conn).await? {
                self.note("time columns", Level::Warn, format_args!("{trigger}: {row}"));
            }
        }
        Ok(())
    }
}
