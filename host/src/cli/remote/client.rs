//! Makes requests of a host.

use std::io::Write;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use reqwest::{Method, Url, header::HeaderMap};
use serde_json::Value;

use super::{Page, table};
use crate::egress;

#[derive(Args)]
#[group(id = "connection")]
#[command(next_help_heading = "Connection")]
pub struct Options {
    /// The host's API
    #[arg(long, env = "TICKHOST_URL", default_value = "http://127.0.0.1:7470", global = true)]
    url: Url,
    /// Your token [default: TICKHOST_ADMIN_TOKEN]
    #[arg(long, env = "TICKHOST_TOKEN", hide_env_values = true, global = true)]
    token: Option<String>,
    /// The team
    #[arg(long, env = "TICKHOST_TEAM", default_value = "default", global = true)]
    team: String,
    /// Print the API's JSON
    #[arg(long, global = true)]
    json: bool,
}

pub struct Client {
    pub team: String,
    pub json: bool,
    http: reqwest::Client,
    url: Url,
    token: String,
}

#[must_use]
pub struct Request<'a> {
    client: &'a Client,
    method: Method,
    url: Url,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Client {
    pub fn new(Options { url, token, team, json }: Options) -> Result<Self> {
        ensure!(matches!(url.scheme(), "http" | "https"), "the host's URL must start with http:// or https://");
        let token =
            token.or(std::env::var("TICKHOST_ADMIN_TOKEN").ok()).context("there is no token: set TICKHOST_TOKEN")?;
        egress::use_ring();
        // Plain HTTP needs no certificates, and through a proxy it would show the token.
        let http = reqwest::Client::builder();
        let http = if url.scheme() == "http" { http.tls_certs_only([]).no_proxy() } else { http };
        Ok(Self { team, json, http: http.build()?, url, token: token.trim().to_owned() })
    }

    /// A request for a path under `/v1`.
    pub fn request(&self, method: Method, path: &[&str]) -> Request<'_> {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("it is HTTP").pop_if_empty().push("v1").extend(path);
        Request { client: self, method, url, headers: HeaderMap::new(), body: Vec::new() }
    }

    /// A request for a path under the team's plugins.
    pub fn plugins(&self, method: Method, path: &[&str]) -> Request<'_> {
        self.request(method, &[&["teams", &self.team, "plugins"], path].concat())
    }

    /// Prints an answer: a list as a table of these columns, and anything else field by field.
    pub fn show(&self, answer: &Value, columns: &[&str]) -> Result<()> {
        let text = if self.json { format!("{answer:#}\n") } else { table::render(answer, columns) };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}

impl Request<'_> {
    pub fn query(mut self, name: &str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value {
            self.url.query_pairs_mut().append_pair(name, &value.to_string());
        }
        self
    }

    pub fn flag(self, name: &str, is_set: bool) -> Self {
        self.query(name, is_set.then_some(true))
    }

    /// `cursor` is what this list calls its position.
    pub fn page(self, cursor: &str, page: Page) -> Self {
        self.query(cursor, page.after).query("limit", page.limit)
    }

    pub fn header(mut self, name: &'static str, value: Option<&str>) -> Result<Self> {
        if let Some(value) = value {
            self.headers.insert(name, value.parse()?);
        }
        Ok(self)
    }

    pub fn body(self, body: Vec<u8>) -> Self {
        Self { body, ..self }
    }

    pub fn json(self, body: impl serde::Serialize) -> Self {
        self.body(serde_json::to_vec(&body).expect("it is plain data"))
    }

    pub async fn send(self) -> Result<(Value, HeaderMap)> {
        let Self { client, method, url, headers, body } = self;
        let sent = client.http.request(method, url).bearer_auth(&client.token).headers(headers).body(body).send().await;
        let response = sent.map_err(|error| anyhow!("cannot reach {}: {}", client.url, egress::root_cause(&error)))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let bytes = response.bytes().await?;
        let answer = if bytes.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&bytes) };
        let answer = answer.with_context(|| format!("{} answered {status}, and not as a Tickhost does", client.url))?;
        ensure!(status.is_success(), "{}", answer["detail"].as_str().unwrap_or(status.as_str()));
        Ok((answer, headers))
    }

    pub async fn show(self, columns: &[&str]) -> Result<()> {
        let client = self.client;
        client.show(&self.send().await?.0, columns)
    }
}
