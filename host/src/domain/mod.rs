//! The rules of the product, as plain data and functions without I/O.

pub mod choice;
pub mod clock;
pub mod cron;
pub mod document;
pub mod event;
pub mod fate;
pub mod filter;
pub mod grant;
pub mod id;
pub mod manifest;
pub mod message;
pub mod operation;
pub mod origin;
pub mod plugin_settings;
pub mod rate;
pub mod record;
pub mod rhythm;
pub mod schedule;
pub mod settings;
pub mod signals;
pub mod signature;
pub mod spelling;
pub mod task;
pub mod time;
pub mod time_format;
pub mod timing;
pub mod token;
pub mod trigger;
pub mod value;
pub mod vault;
pub mod zone;

/// Input that breaks a rule. The message names the cause, for whoever sent it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    /// Says where in the input the problem is.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

/// Formats an [`Invalid`].
macro_rules! invalid {
    ($($message:tt)+) => { $crate::domain::Invalid(format!($($message)+)) };
}

/// Returns an [`Invalid`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::domain::invalid!($($message)+).into());
        }
    };
}

pub(crate) use {invalid, require};

/// Cuts text from a guest or a database to a size that is safe to store, and drops NUL, which
/// PostgreSQL cannot.
pub fn excerpt(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].replace('\0', "")
}

/// Bytes that nobody can guess.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has random numbers");
    bytes
}
