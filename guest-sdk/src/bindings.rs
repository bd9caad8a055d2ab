//! What `wit/` generates. Authors never see it.

#![allow(missing_docs, unsafe_code)]

wit_bindgen::generate!({
    world: "plugin",
    pub_export_macro: true,
    export_macro_name: "export_world",
    default_bindings_module: "tickhost_sdk::__private::bindings",
    runtime_path: "crate::bindings::rt",
});

pub use tickhost::job as wit;
pub use wit_bindgen::rt;

/// A duration as the WIT has it.
pub fn micros(duration: std::time::Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}
