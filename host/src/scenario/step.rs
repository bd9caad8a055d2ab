//! Executes one step of a scenario, through the operations that the API has.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, value::to_raw_value};
use toml::{Table, Value};

use super::{
    expect::Baseline,
    file,
    file::Step,
    test_host::{APPROVAL, TestHost},
};
use crate::{
    db::Purpose,
    domain::{data::value, time::Period},
    protocol::plugin::PluginName,
    service::{
        intake,
        intake::{Submission, group_commit::GroupCommit, request_memory::RequestMemory},
        plugins::settings,
        triggers,
        triggers::{additions, schedule},
    },
    tables::raw,
};

impl Step {
    pub async fn execute(&self, test_host: &mut TestHost) -> Result<()> {
        let baseline = Baseline::capture(test_host).await?;
        self.configure(test_host).await?;
        self.write_tables(test_host).await?;
        self.submit_tasks(test_host).await?;

        let clock = test_host.clock();
        let downtime = self.downtime.unwrap_or_default();
        ensure!(downtime >= Period::default(), "`downtime` cannot be negative");
        ensure!(self.until.is_none() || self.advance.is_none(), "a step takes `until` or `advance`, and not both");
        clock.set(clock.now() + downtime.delta());
        let advanced = clock.now() + self.advance.unwrap_or_default().delta();
        let end = self.until.map_or(advanced, |until| until.0);
        test_host.run_until(end).await?;
        self.expect.check(test_host, baseline).await
    }

    async fn configure(&self, test_host: &TestHost) -> Result<()> {
        let TestHost { admin, plugin, stubs, .. } = test_host;
        let object = |table: &Table| -> Map<_, _> {
            table.iter().map(|(name, value)| (name.clone(), file::json(value))).collect()
        };
        if !self.settings.is_empty() {
            settings::patch(admin, plugin, object(&self.settings), APPROVAL).await.context("settings")?;
        }
        for addition in &self.add {
            let name = PluginName { team: plugin.team.clone(), plugin: plugin.plugin.clone() };
            let addition = serde_json::from_value(file::json(addition)).context("add")?;
            additions::add(admin, name, addition).await.context("add")?;
        }
        for (trigger, overrides) in &self.triggers {
            let name = test_host.trigger_name(trigger);
            triggers::patch(admin, &name, object(overrides)).await.with_context(|| format!("triggers.{trigger}"))?;
        }
        stubs.stubs.lock().extend(self.stub.iter().cloned());
        Ok(())
    }

    async fn write_tables(&self, test_host: &TestHost) -> Result<()> {
        let mut tx = test_host.admin.host.db.begin(Purpose::Bookkeeping).await?;
        for (table, rows) in &self.insert {
            let place = || format!("insert.{table}");
            let rows: Vec<Table> = rows.clone().try_into().with_context(place)?;
            let cells = |row: Table| row.into_iter().map(|(column, value)| Ok((column, cell(&value)?))).collect();
            let rows = rows.into_iter().map(cells).collect::<Result<_>>().with_context(place)?;
            raw::insert(&mut tx, table, rows).await.with_context(place)?;
        }
        tx.script(self.sql.as_deref().unwrap_or_default()).await.context("sql")?;
        Ok(tx.commit().await?)
    }

    async fn submit_tasks(&self, test_host: &TestHost) -> Result<()> {
        let host = &test_host.admin.host;
        for (queue, events) in &self.send {
            let lines: String = events.iter().map(|event| file::text(event) + "\n").collect();
            let submission = Submission { body: lines.into(), ..Submission::default() };
            let name = test_host.trigger_name(queue);
            intake::enqueue(&GroupCommit::default(), host, &name, submission, RequestMemory::new(host))
                .await
                .with_context(|| format!("send.{queue}"))?;
        }
        for (trigger, timers) in &self.timers {
            let name = test_host.trigger_name(trigger);
            for timer in timers {
                let payload = timer.payload.as_ref().map(|payload| to_raw_value(&file::json(payload))).transpose()?;
                let result = match timer.at {
                    Some(at) => intake::set_timer(host, &name, timer.key.clone(), at.0, payload.as_deref()).await,
                    None => intake::cancel_timer(host, &name, &timer.key).await,
                };
                result.with_context(|| format!("timers.{trigger}"))?;
            }
        }
        for trigger in &self.run {
            schedule::run_now(&test_host.admin, &test_host.trigger_name(trigger)).await.context("run")?;
        }
        Ok(())
    }
}

/// Converts a TOML value to a column's value. `{}` is null, and `{ hex = "00ff" }` is bytes.
fn cell(value: &Value) -> Result<value::Value> {
    Ok(match (value, file::tagged_text(value, "hex")) {
        (_, Some(digits)) => value::Value::Bytes(hex::decode(digits)?),
        (Value::Table(table), _) if table.is_empty() => value::Value::Null,
        (&Value::Boolean(flag), _) => value::Value::Boolean(flag),
        (&Value::Integer(number), _) => value::Value::Integer(number),
        (&Value::Float(number), _) => value::Value::Float(number),
        _ => value::Value::Text(file::text(value)),
    })
}
