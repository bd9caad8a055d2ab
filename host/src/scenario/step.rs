//! Takes one step of a scenario, through the operations that the API has.

use anyhow::{Context, Result, ensure};
use serde_json::{Map, value::to_raw_value};
use toml::{Table, Value};

use super::{
    expect::Mark,
    file,
    file::Step,
    stage::{APPROVAL, Stage},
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
    pub async fn take(&self, stage: &mut Stage) -> Result<()> {
        let mark = Mark::set(stage).await?;
        self.configure(stage).await?;
        self.write(stage).await?;
        self.give_tasks(stage).await?;

        let clock = stage.clock();
        let downtime = self.downtime.unwrap_or_default();
        ensure!(downtime >= Period::default(), "`downtime` cannot be negative");
        ensure!(self.until.is_none() || self.advance.is_none(), "a step takes `until` or `advance`, and not both");
        clock.set(clock.now() + downtime.delta());
        let end = self.until.map_or(clock.now() + self.advance.unwrap_or_default().delta(), |until| until.0);
        stage.run_until(end).await?;
        self.expect.check(stage, mark).await
    }

    async fn configure(&self, stage: &Stage) -> Result<()> {
        let Stage { admin, plugin, stubs, .. } = stage;
        let object = |table: &Table| -> Map<_, _> {
            table.iter().map(|(name, value)| (name.clone(), file::json(value))).collect()
        };
        if !self.settings.is_empty() {
            settings::patch(admin, plugin, object(&self.settings), APPROVAL).await.context("settings")?;
        }
        for addition in &self.add {
            let name = PluginName { team: plugin.team.clone(), plugin: plugin.plugin.clone() };
            additions::add(admin, name, serde_json::from_value(file::json(addition)).context("add")?)
                .await
                .context("add")?;
        }
        for (trigger, overrides) in &self.triggers {
            triggers::patch(admin, &stage.name(trigger), object(overrides))
                .await
                .with_context(|| format!("triggers.{trigger}"))?;
        }
        stubs.stubs.lock().extend(self.stub.iter().cloned());
        Ok(())
    }

    async fn write(&self, stage: &Stage) -> Result<()> {
        let mut tx = stage.admin.host.db.begin(Purpose::Bookkeeping).await?;
        for (table, rows) in &self.insert {
            let place = || format!("insert.{table}");
            let rows: Vec<Table> = rows.clone().try_into().with_context(place)?;
            for row in rows {
                let cells = row.into_iter().map(|(column, value)| Ok((column, cell(&value)?))).collect::<Result<_>>();
                raw::insert(&mut tx, table, cells.with_context(place)?).await.with_context(place)?;
            }
        }
        tx.script(self.sql.as_deref().unwrap_or_default()).await.context("sql")?;
        Ok(tx.commit().await?)
    }

    async fn give_tasks(&self, stage: &Stage) -> Result<()> {
        let host = &stage.admin.host;
        for (queue, events) in &self.send {
            let lines: String = events.iter().map(|event| file::text(event) + "\n").collect();
            let submission =
                Submission { body: lines.into(), memory: RequestMemory::new(host), key: None, at: None, trace: None };
            intake::enqueue(&GroupCommit::default(), host, &stage.name(queue), submission)
                .await
                .with_context(|| format!("send.{queue}"))?;
        }
        for (trigger, timer) in
            self.timers.iter().flat_map(|(trigger, timers)| timers.iter().map(move |timer| (trigger, timer)))
        {
            let (name, payload) = (
                stage.name(trigger),
                timer.payload.as_ref().map(|payload| to_raw_value(&file::json(payload))).transpose()?,
            );
            let done = match timer.at {
                Some(at) => intake::set_timer(host, &name, timer.key.clone(), at.0, payload.as_deref()).await,
                None => intake::cancel_timer(host, &name, &timer.key).await,
            };
            done.with_context(|| format!("timers.{trigger}"))?;
        }
        for trigger in &self.run {
            schedule::run_now(&stage.admin, &stage.name(trigger)).await.context("run")?;
        }
        Ok(())
    }
}

fn cell(value: &Value) -> Result<value::Value> {
    Ok(match (value, file::sole(value, "hex")) {
        (_, Some(digits)) => value::Value::Bytes(hex::decode(digits)?),
        (Value::Table(table), _) if table.is_empty() => value::Value::Null,
        (&Value::Boolean(flag), _) => value::Value::Boolean(flag),
        (&Value::Integer(number), _) => value::Value::Integer(number),
        (&Value::Float(number), _) => value::Value::Float(number),
        _ => value::Value::Text(file::text(value)),
    })
}
