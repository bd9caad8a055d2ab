//! What a request, an upload, a run and a team may use.

use std::{fmt, str::FromStr};

use clap::{Parser, value_parser};

use super::at_least;
use crate::domain::{Invalid, invalid, require, time::Period};

#[derive(Debug, Clone, Copy, Parser)]
#[command(next_help_heading = "Limits", about = None)]
pub struct Limits {
    /// The largest component
    #[arg(long, env = "TICKHOST_UPLOAD_SIZE", value_name = "SIZE", default_value = "64MiB")]
    pub upload_size: Size,

    /// The largest body with events, packed and unpacked
    #[arg(long, env = "TICKHOST_REQUEST_SIZE", value_name = "SIZE", default_value = "16MiB")]
    pub request_size: Size,

    /// The most memory for all requests and answers together. Further large ones wait
    #[arg(long, env = "TICKHOST_REQUEST_MEMORY", value_name = "SIZE", default_value = "128MiB")]
    pub request_memory: Size,

    /// How long a client may take to send a request's headers, and then each MiB of its body or of the answer
    #[arg(
        long,
        env = "TICKHOST_CLIENT_TIME",
        value_name = "DURATION",
        default_value = "30s",
        value_parser = at_least::<10>
    )]
    pub client_time: Period,

    /// The most clients at once
    #[arg(
        long,
        env = "TICKHOST_CONNECTIONS",
        value_name = "N",
        default_value = "1024",
        value_parser = value_parser!(u32).range(1..)
    )]
    pub connections: u32,

    /// The longest that compiling a component may take
    #[arg(
        long,
        env = "TICKHOST_COMPILE_TIME",
        value_name = "DURATION",
        default_value = "60s",
        value_parser = at_least::<10>
    )]
    pub compile_time: Period,

    /// The most memory for compiling a component
    #[arg(long, env = "TICKHOST_COMPILE_MEMORY", value_name = "SIZE", default_value = "2GiB")]
    pub compile_memory: Size,

    /// The most memory of one run's guest
    #[arg(long, env = "TICKHOST_GUEST_MEMORY", value_name = "SIZE", default_value = "128MiB")]
    pub guest_memory: Size,

    /// The most memory of all runs together: their guests, their tasks and the rows of their calls
    #[arg(long, env = "TICKHOST_TOTAL_GUEST_MEMORY", value_name = "SIZE", default_value = "512MiB")]
    pub total_guest_memory: Size,

    /// The longest that a run or a function call may take, whatever its plugin declares
    #[arg(
        long,
        env = "TICKHOST_RUN_TIME",
        value_name = "DURATION",
        default_value = "1h",
        value_parser = at_least::<10>
    )]
    pub run_time: Period,

    /// How long a run may keep its transaction open [default: 5s, or 1s on SQLite]
    #[arg(long, env = "TICKHOST_TRANSACTION_TIME", value_name = "DURATION", value_parser = at_least::<10>)]
    pub transaction_time: Option<Period>,

    /// The longest that a read outside a transaction may take
    #[arg(
        long,
        env = "TICKHOST_READ_TIME",
        value_name = "DURATION",
        default_value = "25s",
        value_parser = at_least::<10>
    )]
    pub read_time: Period,

    /// The most rows into or out of one call
    #[arg(
        long,
        env = "TICKHOST_CALL_ROWS",
        value_name = "N",
        default_value = "100000",
        value_parser = value_parser!(u32).range(1..)
    )]
    pub call_rows: u32,

    /// The most data into or out of one call
    #[arg(long, env = "TICKHOST_CALL_SIZE", value_name = "SIZE", default_value = "64MiB")]
    pub call_size: Size,

    /// The most levels of a filter
    #[arg(
        long,
        env = "TICKHOST_FILTER_DEPTH",
        value_name = "N",
        default_value = "16",
        value_parser = value_parser!(u32).range(1..=64)
    )]
    pub filter_depth: u32,

    /// How much of a run's log is kept
    #[arg(long, env = "TICKHOST_LOG_SIZE", value_name = "SIZE", default_value = "16KiB")]
    pub log_size: Size,

    /// The most tasks and messages that one run adds, moves or cancels
    #[arg(
        long,
        env = "TICKHOST_FOLLOW_UPS",
        value_name = "N",
        default_value = "100000",
        value_parser = value_parser!(u32).range(1..)
    )]
    pub follow_ups: u32,

    /// The number of stored tasks at which a team can add no more
    #[arg(
        long,
        env = "TICKHOST_TEAM_TASKS",
        value_name = "N",
        default_value = "10000000",
        value_parser = value_parser!(u32).range(1..)
    )]
    pub team_tasks: u32,

    /// The most state and idempotency keys of a team's plugins
    #[arg(long, env = "TICKHOST_TEAM_STATE", value_name = "SIZE", default_value = "1GiB")]
    pub team_state: Size,
}

/// A number of bytes, as `16KiB`, `64MiB` or `2GiB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(pub usize);

/// Each unit with its power of two, largest first.
const UNITS: [(&str, u32); 3] = [("GiB", 30), ("MiB", 20), ("KiB", 10)];

impl FromStr for Size {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let read = |&(unit, shift): &(&str, u32)| {
            let digits = text.trim().strip_suffix(unit)?;
            let count = digits.trim().parse::<usize>().ok()?;
            count.checked_mul(1 << shift)
        };
        let bytes = UNITS.iter().find_map(read).filter(|&bytes| bytes > 0);
        bytes.map(Self).ok_or_else(|| invalid!("`{text}` is not a size such as 16KiB, 64MiB or 2GiB"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole_unit = UNITS.into_iter().find(|(_, shift)| self.0.trailing_zeros() >= *shift);
        let (unit, shift) = whole_unit.unwrap_or(("bytes", 0));
        write!(f, "{} {unit}", self.0 >> shift)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::parse_from([""])
    }
}

impl Limits {
    pub(crate) fn check_rows(&self, count: usize) -> Result<(), Invalid> {
        require!(count <= self.call_rows as usize, "a call may take or return {} rows at the most", self.call_rows);
        Ok(())
    }
}
