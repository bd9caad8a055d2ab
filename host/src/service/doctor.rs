//! Checks a database for what would stop a host, mislead it or slow it down. It changes nothing.

use chrono::{TimeDelta, Utc};

use crate::{
    db,
    db::{
        Conn, Db,
        doctor::{Findings, Level},
        migration,
        migration::{FORMAT, Stored},
    },
    domain::{
        data::time_format::TimeFormat,
        id::VersionId,
        time::{
            Period,
            zone::{RULES, Zone},
        },
    },
    host::plugin_cache,
    store,
    store::plugin::Plugin,
    tables,
    tables::{DeadlineRows, Reading, Schema},
};

const TOLERATED_SKEW: TimeDelta = TimeDelta::seconds(1);

pub struct Doctor<'a> {
    pub zone: Option<&'a Zone>,
    /// A transaction that is older than this is reported.
    pub old: Period,
    pub findings: Findings,
}

impl Doctor<'_> {
    pub async fn examine(&mut self, db: &Db) -> db::Result<()> {
        let conn = &mut db.read().await?;
        self.findings.note("connection", Level::Ok, db.backend().describe(conn).await?);
        self.clock(conn).await?;
        self.findings.note("zone rules", Level::Ok, format_args!("release {} ({})", RULES.version, RULES.origin));
        db.backend().examine(conn, self.old, &mut self.findings).await?;
        if !self.own_tables(conn).await? {
            return Ok(());
        }
        for plugin in store::plugin::all(conn).await? {
            for version in [plugin.active, plugin.waiting].into_iter().flatten() {
                self.plugin(conn, db, &plugin, version).await?;
            }
        }
        // A plugin's fault may have kept its indexes and time columns from being checked.
        if self.findings.has("plugins") {
            return Ok(());
        }
        self.findings.note("plugins", Level::Ok, "each finds the tables, types and privileges that it needs");
        self.findings.otherwise("indexes", "no deadline lacks one");
        self.findings.otherwise("time columns", "none that a plugin uses is without a zone");
        Ok(())
    }

    /// Tells whether the host's tables are there to be read.
    async fn own_tables(&mut self, conn: &mut Conn) -> db::Result<bool> {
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
        self.findings.note("plugins", level, message);
        if let Some(hazard) = conn.engine().migrations.replication_hazard(conn).await? {
            self.findings.note("publications", Level::Fail, hazard);
        }
        Ok(false)
    }

    async fn clock(&mut self, conn: &mut Conn) -> db::Result<()> {
        let before = Utc::now();
        let database = conn.now().await?;
        let after = Utc::now();
        let skew = before + (after - before) / 2 - database;
        let level = if skew.abs() > TOLERATED_SKEW { Level::Warn } else { Level::Ok };
        let millis = skew.num_milliseconds();
        let message = format!("this machine is {millis:+} ms from the database, whose clock decides what is due");
        self.findings.note("clock", level, message);
        Ok(())
    }

    async fn plugin(&mut self, conn: &mut Conn, db: &Db, plugin: &Plugin, version: VersionId) -> db::Result<()> {
        let triggers = store::trigger::of_plugin(conn, plugin.id).await?;
        let manifest = plugin_cache::manifest(conn, version, &triggers).await;
        let manifest = manifest.map_err(|error| db::Error::Other(error.to_string()))?;
        let name = &plugin.name;
        let schema = Schema::bind(conn, &manifest, Reading { zone: self.zone, accepts_hidden_rows: true }).await?;
        for fault in schema.faults(conn, &manifest).await? {
            let check = if matches!(fault, tables::Error::NeedsAdmin(_)) { "time columns" } else { "plugins" };
            self.findings.note(check, Level::Fail, format_args!("{name}: {fault}"));
        }
        for (column, format) in schema.zoneless_columns() {
            let reading = match format {
                TimeFormat::Local(zone) => format!("times without an offset are read in {zone}"),
                TimeFormat::Epoch(unit) => format!("numbers are read as {unit} since 1970"),
            };
            self.findings.note("time columns", Level::Ok, format_args!("{name}: in `{column}`, {reading}"));
        }
        for table in schema.tables_with_hidden_rows() {
            let message = format!("{name}: row-level security may hide rows of `{table}` from the host");
            self.findings.note("privileges", Level::Warn, message);
        }
        for declared in &manifest.triggers {
            if let Some(statement) = declared.source.deadline().and_then(|deadline| schema.missing_index(deadline)) {
                let message = format!("{plugin}/{} reads its whole table each second: {statement}", declared.name);
                self.findings.note("indexes", Level::Warn, message);
            }
        }
        if plugin.active != Some(version) {
            return Ok(());
        }
        for trigger in triggers.iter().filter(|trigger| !trigger.retired) {
            let Ok(Some(rows)) = DeadlineRows::of(trigger, &schema, db.clock().now()) else { continue };
            for row in rows.unreadable(conn).await? {
                self.findings.note("time columns", Level::Warn, format_args!("{trigger}: {row}"));
            }
        }
        Ok(())
    }
}
