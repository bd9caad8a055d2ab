//! Real databases, hosts and plugins, for the tests and the benchmark.

// The tests and the benchmark each use only a part of this module.
#![allow(dead_code, unused_imports)]

pub mod database;
pub mod dialect;
pub mod guests;
pub mod host;
pub mod mysql;
pub mod peer;
pub mod postgres;
pub mod process;
pub mod proxy;
pub mod server;
pub mod sql_jobs;

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

pub use database::Database;
pub use host::{Api, Host};
pub use peer::Peer;
pub use proxy::Proxy;
pub use server::{Kind, Server, Setup};

pub const PATIENCE: Duration = Duration::from_secs(150);

/// Waits until `read` gives what is expected, and fails with what it gave last.
#[track_caller]
pub fn eventually<T: Debug + PartialEq<E>, E: Debug>(
    expected: E,
    mut read: impl AsyncFnMut() -> T,
) -> impl Future<Output = ()> {
    let caller = std::panic::Location::caller();
    async move {
        let began = Instant::now();
        loop {
            let actual = read().await;
            if actual == expected {
                return;
            }
            assert!(began.elapsed() < PATIENCE, "{caller}: waited for {expected:?}, and still have {actual:?}");
            tokio::time::sleep((began.elapsed() / 20).clamp(Duration::from_millis(2), Duration::from_millis(50))).await;
        }
    }
}
