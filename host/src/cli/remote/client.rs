//! Makes requests of a host.

use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use reqwest::{Method, Url, header::HeaderMap};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::{Page, table};
use crate::{egress, protocol::problem::Problem};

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

/// The answer to a request that has succeeded.
pub struct Answer {
    /// The body as the host has sent it, with any fields that this CLI does not know.
    pub json: Value,
    pub headers: HeaderMap,
}

impl Client {
    pub fn new(options: Options) -> Result<Self> {
        let Options { url, token, team, json } = options;
        ensure!(matches!(url.scheme(), "http" | "https"), "the host's URL must start with http:// or https://");
        let token = token.or(std::env::var("TICKHOST_ADMIN_TOKEN").ok());
        let token = token.context("there is no token: set TICKHOST_TOKEN")?;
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
    pub fn show(&self, answer: &impl Serialize, columns: &[&str]) -> Result<()> {
        let answer = serde_json::to_value(answer)?;
        let text = if self.json { format!("{answer:#}\n") } else { table::render(&answer, columns) };
        Ok(std::io::stdout().write_all(text.as_bytes())?)
    }
}

impl Answer {
    pub fn read<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_value(self.json.clone()).context("cannot read the host's answer: is it of another version?")
    }
}

impl Request<'_> {
    /// Adds the fields of one of the protocol's queries, apart from those that are `None` or false.
    pub fn query(mut self, query: impl Serialize) -> Self {
        let fields: Map<String, Value> =
            serde_json::to_value(query).and_then(serde_json::from_value).expect("a query is a struct");
        for (name, value) in fields {
            let text = match value {
                Value::Null | Value::Bool(false) => None,
                Value::String(text) => Some(text),
                other => Some(other.to_string()),
            };
            self = self.parameter(&name, text);
        }
        self
    }

    /// Adds one parameter as the user has typed it, for the host to check.
    pub fn parameter(mut self, name: &str, value: Option<impl ToString>) -> Self {
        if let Some(value) = value {
            self.url.query_pairs_mut().append_pair(name, &value.to_string());
        }
        self
    }

    pub fn flag(self, name: &str, is_set: bool) -> Self {
        self.parameter(name, is_set.then_some(true))
    }

    /// Asks for a page. `cursor` is what this list calls its position.
    pub fn page(self, cursor: &str, page: Page) -> Self {
        self.parameter(cursor, page.after).parameter("limit", page.limit)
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

    pub fn json(self, body: impl Serialize) -> Self {
        self.body(serde_json::to_vec(&body).expect("it is plain data"))
    }

    pub async fn send(self) -> Result<Answer> {
        let Self { client, method, url, headers, body } = self;
        let request = client.http.request(method, url).bearer_auth(&client.token).headers(headers).body(body);
        let sent = request.send().await;
        let response = sent.map_err(|error| anyhow!("cannot reach {}: {}", client.url, egress::root_cause(&error)))?;
        let status = response.status();
        let headers = response.headers().clone();
        let bytes = response.bytes().await?;
        let json = if bytes.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&bytes) };
        let json = json.with_context(|| format!("{} answered {status}, and not as a Tickhost does", client.url))?;
        if !status.is_success() {
            match serde_json::from_value::<Problem>(json) {
                Ok(problem) => bail!("{}", problem.detail),
                Err(_) => bail!("{}", status.as_str()),
            }
        }
        Ok(Answer { json, headers })
    }

    /// Sends the request, and reads its answer into one of the protocol's types.
    pub async fn read<T: DeserializeOwned>(self) -> Result<T> {
        self.send().await?.read()
    }

    /// Sends the request, and prints its answer as it has come.
    pub async fn show(self, columns: &[&str]) -> Result<()> {
        let client = self.client;
        let answer = self.send().await?;
        client.show(&answer.json, columns)
    }
}
