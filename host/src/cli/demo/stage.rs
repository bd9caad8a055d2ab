//! Plays a script against a host, through SQL and HTTP as any application would, and narrates it.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use chrono::Utc;
use itertools::Itertools;
use reqwest::{Client, Method, header::CONTENT_TYPE};
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use super::{script, script::Action};

/// How long after its last scene a script may take to reach its ending.
const PATIENCE: f64 = 15.0;
const GLANCE: Duration = Duration::from_millis(10);

type States = BTreeMap<String, String>;

pub struct Stage {
    database: SqliteConnection,
    client: Client,
    plugins_url: String,
    token: String,
}

impl Stage {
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
        let plugin: Value =
            serde_json::from_str(&self.request(Method::POST, "?approve=true", "application/wasm", component).await?)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let triggers = plugin["triggers"].as_array().into_iter().flatten();
        let triggers =
            triggers.map(|trigger| format!("{} ({})", text(&trigger["name"]), text(&trigger["kind"]))).join(", ");
        println!("Uploaded {}: {triggers}", text(&plugin["name"]));
        Ok(())
    }

    /// Plays the scenes, shows each change of state as it happens, and returns what differs from the ending.
    pub async fn play(&mut self) -> Result<Vec<String>> {
        let start = Utc::now();
        let elapsed = || (Utc::now() - start).as_seconds_f64();
        let (mut scenes, ending) = (
            script::scenes(start).into_iter().peekable(),
            States::from(script::ENDING.map(|(name, state)| (name.into(), state.into()))),
        );
        let (mut seen, mut last_scene) = (States::new(), 0.0);
        println!();
        while scenes.peek().is_some() || seen != ending && elapsed() < last_scene + PATIENCE {
            if let Some(scene) = scenes.next_if(|scene| scene.at <= elapsed()) {
                println!("{:5.2} s  {}", elapsed(), scene.caption);
                for action in scene.actions {
                    self.act(action).await?;
                }
                last_scene = scene.at;
            }
            let now = States::from_iter(sqlx::query_as(script::STATE).fetch_all(&mut self.database).await?);
            for (name, state) in now.iter().filter(|(name, state)| seen.get(*name) != Some(state)) {
                println!("{:5.2} s      {name}: {state}", elapsed());
            }
            seen = now;
            tokio::time::sleep(GLANCE).await;
        }
        let names = ending.keys().chain(seen.keys()).unique().filter(|&name| ending.get(name) != seen.get(name));
        Ok(names.map(|name| format!("{name} should be {:?}, and is {:?}", ending.get(name), seen.get(name))).collect())
    }

    async fn act(&mut self, action: Action) -> Result<()> {
        let (method, path, body) = match action {
            Action::Sql(statements) => return self.sql(&statements).await,
            Action::Request(method, path, body) => (method, path, body),
        };
        self.request(method, &path, "application/json", body.to_string().into()).await.map(drop)
    }

    async fn request(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<String> {
        let request = self.client.request(method, format!("{}{path}", self.plugins_url)).bearer_auth(&self.token);
        let response = request.header(CONTENT_TYPE, content_type).body(body).send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "the host answered {status}: {text}");
        Ok(text)
    }
}
