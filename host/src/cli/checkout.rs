//! Builds the plugins of a Tickhost source checkout, for the demo, the tests and the benchmark.

use std::path::{Path, PathBuf};

use anyhow::Context;

/// A source checkout of Tickhost.
pub struct Checkout {
    pub root: PathBuf,
}

impl Checkout {
    /// The checkout around the working directory, or else the one that this program was built in.
    pub fn find() -> anyhow::Result<Self> {
        let here = std::env::current_dir()?;
        let built_in = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
        let mut places = here.ancestors().chain(built_in);
        let root = places.find(|place| place.join("plugins/auction-close/Cargo.toml").is_file());
        let root = root.context("the example plugins are not here: run this inside a checkout of Tickhost")?;
        Ok(Self { root: root.to_owned() })
    }

    /// Builds packages as components, and returns the folder that they are in.
    pub fn build(&self, arguments: &[&str]) -> anyhow::Result<PathBuf> {
        let files = super::project::cargo_build(&self.root, arguments)?;
        let folder = files.first().and_then(|file| file.parent()).context("cargo has built no component")?;
        Ok(folder.to_owned())
    }
}
