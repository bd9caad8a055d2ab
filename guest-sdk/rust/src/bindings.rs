//! The bindings generated from `wit/`. Plugin authors never see them.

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

/// A duration in microseconds, the WIT's unit.
pub fn micros(duration: std::time::Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

/// Declares a public enum that mirrors the manifest's enum of the same name.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident),+ $(,)? })+) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)+
        }

        impl $name {
            pub(crate) fn into_wit(self) -> $crate::bindings::wit::manifest::$name {
                match self {
                    $(Self::$variant => $crate::bindings::wit::manifest::$name::$variant,)+
                }
            }
        }
    )+};
}
pub(crate) use choices;
