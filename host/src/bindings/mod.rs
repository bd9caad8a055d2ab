//! The types that `wit/` generates, and their conversions to and from the domain's.
//!
//! Whatever comes from a guest is untrusted, so those conversions can fail.

mod data;
mod handler;
mod manifest;

use crate::domain::Invalid;

pub use data::columns;
pub use generated::{Plugin, PluginPre};
pub use handler::Complaint;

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
