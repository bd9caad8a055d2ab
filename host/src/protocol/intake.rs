//! Events and timers.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::domain::{time, time::Timestamp};

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct EnqueueOptions {
    /// Delivers the events at this time rather than now.
    #[param(value_type = Option<String>, format = DateTime)]
    #[serde(default, deserialize_with = "time::typed_if_any")]
    pub at: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub accepted: usize,
    /// Events that the queue has had before, and has dropped.
    pub duplicates: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Timer {
    #[schema(value_type = String, format = DateTime)]
    #[serde(deserialize_with = "time::typed")]
    pub at: Timestamp,
    /// Any JSON, for the handler.
    #[schema(value_type = Option<Object>)]
    pub payload: Option<Box<RawValue>>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct TimerKey {
    pub key: String,
}
