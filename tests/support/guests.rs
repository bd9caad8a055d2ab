//! The plugins, built as real components.

use std::{path::PathBuf, sync::LazyLock};

use tickhost::cli::checkout::Checkout;

static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    Checkout { root: root() }.build(&["--quiet", "--workspace", "--exclude=tickhost"]).expect("the plugins build")
});

pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub fn component(package: &str) -> Vec<u8> {
    std::fs::read(BUILT.join(package.replace('-', "_")).with_extension("wasm")).unwrap()
}

/// The probe with another manifest, or merely with other bytes.
pub fn probe_variant(variant: &str) -> Vec<u8> {
    let (mut bytes, marker) = (component("probe"), b"probe variant: .");
    let dots = bytes.windows(marker.len()).position(|window| window == marker).unwrap() + marker.len() - 1;
    bytes[dots..][..variant.len()].copy_from_slice(variant.as_bytes());
    bytes
}
