//! What a scenario's file holds. `docs/testing.md` describes it.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Deserializer, de::Error};
use toml::{Table, Value};

use crate::domain::{
    task::document,
    time,
    time::{Period, Timestamp},
};

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Scenario {
    /// The paths of SQL files, from the scenario's folder. `{database}` stands for the kind of database.
    #[serde(default)]
    pub schema: Vec<String>,
    pub(super) start: Option<Moment>,
    pub(super) column_zone: Option<String>,
    #[serde(rename = "step")]
    pub(super) steps: Vec<Step>,
}

/// One step of a scenario. Its fields take effect in this order.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Step {
    pub name: Option<String>,
    pub settings: Table,
    pub add: Vec<Value>,
    pub triggers: BTreeMap<String, Table>,
    pub stub: Vec<Stub>,
    pub insert: Table,
    pub sql: Option<String>,
    pub send: BTreeMap<String, Vec<Value>>,
    pub timers: BTreeMap<String, Vec<Timer>>,
    pub run: Vec<String>,
    /// Time that passes with no host running.
    pub downtime: Option<Period>,
    pub advance: Option<Period>,
    pub until: Option<Moment>,
    pub expect: Expectations,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Stub {
    /// The stub answers every URL that starts with this.
    pub url: String,
    pub status: Option<u16>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    pub body: Option<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Timer {
    pub key: String,
    /// When the timer fires. Without a time, the timer is cancelled.
    pub at: Option<Moment>,
    pub payload: Option<Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Expectations {
    pub rows: BTreeMap<String, Vec<Table>>,
    pub count: BTreeMap<String, usize>,
    pub tasks: BTreeMap<String, Vec<Table>>,
    pub runs: BTreeMap<String, Vec<Table>>,
    pub requests: Option<Vec<Table>>,
}

/// A time, written as a TOML date-time or as a string.
#[derive(Debug, Clone, Copy)]
pub(super) struct Moment(pub Timestamp);

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        time::parse(&text(&value)).map(Self).map_err(D::Error::custom)
    }
}

impl Scenario {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let scenario: Self = toml::from_str(&document::decode(bytes)?)?;
        let expects_something = scenario.steps.iter().any(|step| !step.expect.is_empty());
        anyhow::ensure!(expects_something, "it expects nothing: give a step an `expect`");
        Ok(scenario)
    }
}

impl Expectations {
    fn is_empty(&self) -> bool {
        self.rows.is_empty()
            && self.count.is_empty()
            && self.tasks.is_empty()
            && self.runs.is_empty()
            && self.requests.is_none()
    }
}

/// Converts a value to JSON. TOML has no null, so `{}` stands for it.
pub(super) fn json(value: &Value) -> serde_json::Value {
    match value {
        Value::Table(table) if table.is_empty() => serde_json::Value::Null,
        Value::Table(table) => table.iter().map(|(name, value)| (name.clone(), json(value))).collect(),
        Value::Array(items) => items.iter().map(json).collect(),
        plain => document::from_toml(plain.clone()),
    }
}

/// Returns a string as it is, and anything else as JSON.
pub(super) fn text(value: &Value) -> String {
    match json(value) {
        serde_json::Value::String(text) => text,
        serde_json::Value::Null => "{}".into(),
        other => other.to_string(),
    }
}

/// Returns the text in a table whose only key is `name`, such as `{ hex = "00ff" }`.
pub(super) fn tagged_text<'a>(value: &'a Value, name: &str) -> Option<&'a str> {
    value.as_table().filter(|table| table.len() == 1)?.get(name)?.as_str()
}
