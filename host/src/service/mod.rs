//! The operations that users ask for, whichever way they ask. They take and return the types of [`crate::protocol`].

pub mod access;
pub mod change;
pub mod configuration;
pub mod doctor;
pub mod hosts;
pub mod intake;
pub mod jobs;
pub mod lookup;
pub mod paging;
pub mod plugins;
mod retry;
pub mod secrets;
pub mod tasks;
pub mod triggers;

use crate::{
    db,
    domain::{Invalid, task::document::Unreadable},
    host, tables,
};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The caller is not known.
    #[error("{0}")]
    Unauthenticated(String),
    /// The caller's token or team lacks a right.
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    TooLarge(String),
    /// The same request may succeed later.
    #[error("{0}")]
    Full(String),
    /// The host has no room for it at present, or cannot tell who is calling.
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    NotFound(String),
    /// The input cannot be parsed.
    #[error("{0}")]
    Malformed(String),
    #[error(transparent)]
    Invalid(#[from] Invalid),
    /// The request is sound, but not in the present state.
    #[error("{0}")]
    Conflict(String),
    /// What the request builds on has changed since it was read.
    #[error("{0}")]
    Outdated(String),
    #[error(transparent)]
    Database(#[from] db::Error),
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// Hides what the database has said from a caller who is not known yet.
    pub fn for_stranger(self) -> Self {
        match self {
            Self::Database(error) if !matches!(error, db::Error::Replaced) => {
                tracing::error!(%error, "cannot tell who is calling");
                Self::Busy("the database does not answer: the host's log says why".into())
            }
            other => other,
        }
    }
}

impl From<host::Error> for Error {
    fn from(error: host::Error) -> Self {
        match error {
            host::Error::Invalid(invalid) => Self::Invalid(invalid),
            host::Error::Database(error) => Self::Database(error),
            host::Error::Compiler(message) => Self::Internal(message),
        }
    }
}

impl From<tables::Error> for Error {
    fn from(error: tables::Error) -> Self {
        host::Error::from(error).into()
    }
}

impl From<Unreadable> for Error {
    fn from(error: Unreadable) -> Self {
        match error {
            Unreadable::Malformed(message) => Self::Malformed(message),
            Unreadable::TooMany | Unreadable::TooLong(_) | Unreadable::TooManyHeaders(_) => {
                Self::TooLarge(error.to_string())
            }
            Unreadable::Invalid(invalid) => invalid.into(),
        }
    }
}
