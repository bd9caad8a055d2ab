//! The rules of the product, as plain data and functions without I/O.

pub mod access;
pub mod budget;
pub mod data;
pub mod id;
pub mod plugin;
pub mod schedule;
pub mod task;
pub mod time;
pub mod trigger;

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

pub(crate) use invalid;
pub(crate) use require;

/// Checks that a name is plain, because names appear in URLs, metrics and logs.
pub fn check_name(name: &str) -> Result<(), Invalid> {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    require!(
        plain && (1..=63).contains(&name.len()),
        "`{}` is not 1 to 63 lower-case letters, digits and hyphens",
        excerpt(name, 80)
    );
    Ok(())
}

/// Cuts text from a guest or a database to a size that is safe to store, and drops NUL, which
/// not every database can store.
pub fn excerpt(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].replace('\0', "")
}

/// Replaces control characters by spaces, so that text from plugins and the application's rows cannot steer a terminal.
pub fn printable(line: &str) -> String {
    let is_bidi_control = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    line.replace(|c: char| c.is_control() || is_bidi_control(c), " ")
}

/// Bytes that nobody can guess.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has random numbers");
    bytes
}
