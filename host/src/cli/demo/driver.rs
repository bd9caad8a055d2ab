//! Runs the demo's steps against a host, through SQL and HTTP as any application would, and prints what happens.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use chrono::Utc;
use itertools::Itertools;
use reqwest::{Client, Method, header::CONTENT_TYPE};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use super::{steps, steps::Action};

/// How long after the last step the expected states may take to appear.
const SETTLE_SECONDS: f64 = 15.0;
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The state of each auction, seat, room and settlement, by its name.
type States = BTreeMap<String, String>;

pub struct Driver {
    database: SqliteConnection,
    client: Client,
    plugins_url: String,
    token: String,
}

impl Driver {
    pub async fn new(database: &str, url: &str, token: &str) -> Result<Self> {
        Ok(Self {
            database: SqliteConnection::connect(database).await?,
            client: Client::builder().no_proxy().tls_certs_only([]).build()?,
            plugins_url: format!("{url}/v1/teams/default/plugins"),
            token: token.to_owned(),
        })
    }

    pub async fn sql(&mut self, statements: &str) -> Result<()> {
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(&mut self.database).await?;
        Ok(())
    }

    pub async fn upload(&self, component: Vec<u8>) -> Result<()> {
        let response = self.request(Method::POST, "?approve=true", "application/wasm", component).await?;
        let plugin: Value = serde_json::from_str(&response)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let triggers = plugin["triggers"].as_array().into_iter().flatten();
        let triggers =
            triggers.map(|trigger| format!("{} ({})", text(&trigger["name"]), text(&trigger["kind"]))).join(", ");
        println!("Uploaded {}: {triggers}", text(&plugin["name"]));
        Ok(())
    }

    /// Runs the steps, prints each change of state as it happens, and returns the final states that are wrong.
    pub async fn run_steps(&mut self) -> Result<Vec<String>> {
        let start = Utc::now();
        let elapsed = || (Utc::now() - start).as_seconds_f64();
        let mut pending = steps::all(start).into_iter().peekable();
        let expected = States::from(steps::EXPECTED_STATES.map(|(name, state)| (name.into(), state.into())));
        let mut seen = States::new();
        let mut last_step_at = 0.0;
        println!();
        while pending.peek().is_some() || (seen != expected && elapsed() < last_step_at + SETTLE_SECONDS) {
            if let Some(step) = pending.next_if(|step| step.at <= elapsed()) {
                println!("{:5.2} s  {}", elapsed(), step.description);
                for action in step.actions {
                    self.perform(action).await?;
                }
                last_step_at = step.at;
            }
            let rows: Vec<(String, String)> = sqlx::query_as(steps::STATES_QUERY).fetch_all(&mut self.database).await?;
            let current = States::from_iter(rows);
            for (name, state) in current.iter().filter(|(name, state)| seen.get(*name) != Some(state)) {
                println!("{:5.2} s      {name}: {state}", elapsed());
            }
            seen = current;
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        let names = expected.keys().chain(seen.keys()).unique().filter(|&name| expected.get(name) != seen.get(name));
        Ok(names
            .map(|name| format!("{name} should be {:?}, and is {:?}", expected.get(name), seen.get(name)))
            .collect())
    }

    async fn perform(&mut self, action: Action) -> Result<()> {
        match action {
            Action::Sql(statements) => self.sql(&statements).await,
            Action::Request(method, path, body) => {
                self.request(method, &path, "application/json", body.to_string().into()).await?;
                Ok(())
            }
        }
    }

    async fn request(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<String> {
        let request = self.client.request(method, format!("{}{path}", self.plugins_url)).bearer_auth(&self.token);
        let response = request.header(CONTENT_TYPE, content_type).body(body).send().await?;
        let status = response.status();
        let text = response.text().await?;
        ensure!(status.is_success(), "the host answered {status}: {text}");
        Ok(text)
    }
}
