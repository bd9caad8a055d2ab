//! Jobs that are one SQL statement.

pub mod examples;
pub mod kinds;
pub mod management;

const FLAG: &[&str] = &["--sql-jobs"];
/// A schedule whose job runs only by hand during a test.
const RARELY: &str = "0 3 29 2 *";
