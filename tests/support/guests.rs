//! The plugins, built as real components.

use std::{path::PathBuf, sync::LazyLock};

use tickhost::cli::checkout::Checkout;

/// The folder of the components, which are built at its first use.
pub static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
    let checkout = Checkout { root: root() };
    checkout.build(&["--quiet", "--workspace", "--exclude=tickhost"]).expect("the plugins build")
});

pub fn root() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub fn component(package: &str) -> Vec<u8> {
    let file = BUILT.join(package.replace('-', "_")).with_extension("wasm");
    std::fs::read(file).unwrap()
}

/// The `probe` plugin with another manifest, or merely with other bytes.
pub fn probe_variant(variant: &str) -> Vec<u8> {
    overwrite("probe", b"probe variant: .", variant)
}

/// The `mirror` plugin, with this manifest.
pub fn mirror(manifest: &serde_json::Value) -> Vec<u8> {
    overwrite("mirror", b"mirror manifest: .", &manifest.to_string())
}

/// The `shop` plugin, with this query of unpaid orders.
pub fn shop(sql: &str) -> Vec<u8> {
    overwrite("shop", b"shop query: .", sql)
}

/// Writes text over the dots that follow a marker in a built plugin.
fn overwrite(package: &str, marker: &[u8], text: &str) -> Vec<u8> {
    let mut bytes = component(package);
    let marker_at = bytes.windows(marker.len()).position(|window| window == marker).unwrap();
    // The marker's last byte is the first of the dots.
    let dots = marker_at + marker.len() - 1;
    let place = &mut bytes[dots..][..text.len()];
    assert!(place.iter().all(|&byte| byte == b'.'), "there is no room for {text}");
    place.copy_from_slice(text.as_bytes());
    bytes
}
