//! The application's values, and what a plugin may ask about them.

pub mod filter;
pub mod operation;
pub mod time_format;
pub mod value;
