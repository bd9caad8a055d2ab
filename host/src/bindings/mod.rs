//! The types that `wit/` generates, and their conversions to and from the domain's.
//!
//! Whatever comes from a guest is untrusted, so those conversions can fail.

/// Converts between enums whose cases have the same names.
macro_rules! same_cases {
    ($($from:path => $to:ty { $($case:ident),+ })+) => {$(
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                use $from as Source;
                match value {
                    $(Source::$case => Self::$case,)+
                }
            }
        }
    )+};
}

mod data;
mod handler;
mod manifest;
mod outbox;
mod sql;

pub use generated::{Plugin, PluginPre};

pub use self::data::columns;
use crate::domain::Invalid;

mod generated {
    wasmtime::component::bindgen!({
        world: "plugin",
        imports: { default: async | trappable },
        exports: { default: async },
    });
}

/// The generated modules, one for each interface.
pub mod wit {
    pub use super::generated::tickhost::job::*;
}

/// Converts a list from a guest.
pub fn all<T: TryInto<U, Error = Invalid>, U>(items: Vec<T>) -> Result<Vec<U>, Invalid> {
    items.into_iter().map(T::try_into).collect()
}
