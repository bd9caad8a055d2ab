//! Write Tickhost plugins in Rust.
//!
//! A plugin is a `cdylib` built for `wasm32-wasip2`. It declares its tables and triggers, and has a
//! handler for each trigger. All that a handler does commits once, together with the completion of
//! its tasks, or not at all.
//!
//! ```no_run
//! use tickhost_sdk::prelude::*;
//!
//! const COUPON: Table = Table::named("coupon");
//! const ID: Column<i64> = COUPON.column("id");
//! const STATUS: Column<String> = COUPON.column("status");
//! const VALID_UNTIL: Column<Instant> = COUPON.column("valid_until");
//!
//! tickhost_sdk::export!(plugin);
//!
//! fn plugin() -> Plugin {
//!     Plugin::new("coupon-expiry")
//!         .table(COUPON.key(ID).read(VALID_UNTIL).machine(STATUS, [("OPEN", "EXPIRED")]))
//!         .batch(Trigger::deadline("expire", VALID_UNTIL, ID).filter(STATUS.eq("OPEN")), expire)
//! }
//!
//! fn expire(coupons: Vec<Task<i64>>) -> Result<()> {
//!     let ids = coupons.iter().map(|coupon| coupon.data);
//!     STATUS.transition("OPEN", "EXPIRED").filter(ID.one_of(ids)).run()
//! }
//! # fn main() {}
//! ```

#![warn(missing_docs)]

mod bindings;
mod changed;
mod column;
mod declare;
mod delete;
mod error;
mod filter;
mod function;
pub mod http;
pub mod idempotency;
mod insert;
mod operand;
mod outbox;
mod plugin;
mod query;
mod queue;
pub mod report;
mod row;
mod schedule;
mod select;
mod setting;
pub mod state;
mod task;
mod timers;
mod trigger;
mod update;
mod value;
mod zone;

pub use changed::Changed;
pub use column::{Column, Table};
pub use declare::TableAccess;
pub use delete::{Delete, KeyedDelete};
pub use error::{Constraint, Error, Result};
pub use filter::Filter;
pub use function::{Arguments, Function};
pub use operand::{Now, Operand, Outer};
pub use outbox::{Message, Outbox, Piece};
pub use plugin::Plugin;
pub use query::{Parameter, Query};
pub use queue::Queue;
pub use row::{Columns, Fields, Row};
pub use schedule::{Dialect, Missed, OnGap, OnRepeat, Overlap, Tick};
pub use select::Select;
pub use setting::Setting;
pub use task::Task;
pub use timers::Timers;
pub use trigger::{OnDead, Trigger};
pub use update::{KeyedUpdate, Update};
pub use value::{Decimal, Field, Instant, Json, Kind, Value};
pub use zone::{Resolved, Zone};
pub use {chrono, uuid};

/// What nearly every plugin uses.
pub mod prelude {
    pub use std::time::Duration;

    pub use chrono::NaiveDate;

    pub use crate::{
        Column, Error, Filter, Function, Instant, Message, Missed, Now, OnDead, Outbox, Overlap, Plugin, Queue, Result,
        Setting, Table, Task, Tick, Timers, Trigger, Zone, http, idempotency, report, state,
    };
}

/// The time by the database's clock.
pub fn now() -> Instant {
    std::time::SystemTime::now().into()
}

/// The name of the trigger that is running: the handler's, unless an admin added it.
pub fn trigger_name() -> Result<String> {
    bindings::wit::tasks::trigger().map_err(Error::from_host)
}

/// The items that this crate's macros expand to.
#[doc(hidden)]
pub mod __private {
    pub use crate::{
        bindings::{Guest, export_world},
        column::ColumnInfo,
        plugin::{Exported, Source},
    };
    pub mod bindings {
        pub use crate::bindings::*;
    }
}
