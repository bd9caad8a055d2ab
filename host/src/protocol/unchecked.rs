//! Request bodies as the CLI sends them, with values still as the user has typed them.
//!
//! The host alone checks those values, because it may know roles, settings and zones that an older CLI does not.
//! Each type here has the fields of the type of the same name that the host reads.

use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};

use crate::domain::time::Timestamp;

#[derive(Serialize)]
pub struct Addition {
    pub handler: String,
    pub name: String,
    pub overrides: Map<String, Value>,
    pub source: Option<Value>,
}

#[derive(Serialize)]
pub struct Backfill {
    pub from: String,
    pub rerun: bool,
    pub to: String,
}

#[derive(Serialize)]
pub struct Format {
    pub format: String,
}

#[derive(Serialize)]
pub struct Timer {
    pub at: String,
    /// The payload is raw text, so that its numbers keep every digit.
    pub payload: Option<Box<RawValue>>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Token {
    pub expires_at: Option<Timestamp>,
    pub name: String,
    pub plugin: Option<String>,
    pub role: String,
    pub team: Option<String>,
    pub trigger: Option<String>,
}
