//! Builds the plugins of a Tickhost source checkout, for the demo, the tests and the benchmark.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, ensure};

const TARGET: &str = "wasm32-wasip2";

/// A source checkout of Tickhost.
pub struct Checkout {
    pub root: PathBuf,
}

impl Checkout {
    /// The checkout around the working directory, or else the one that this program was built in.
    pub fn find() -> anyhow::Result<Self> {
        let here = std::env::current_dir()?;
        let mut places = here.ancestors().chain(Path::new(env!("CARGO_MANIFEST_DIR")).parent());
        let root = places.find(|place| place.join("plugins/auction-close/Cargo.toml").is_file());
        Ok(Self {
            root: root.context("the example plugins are not here: run this inside a checkout of Tickhost")?.to_owned(),
        })
    }

    /// Builds packages as components, adding the Rust target if it is missing, and returns the
    /// folder that they are in.
    pub fn build(&self, arguments: &[&str]) -> anyhow::Result<PathBuf> {
        let libraries = self.output("rustc", &["--print", "target-libdir", "--target", TARGET])?;
        if !Path::new(libraries.trim()).is_dir() {
            self.output("rustup", &["target", "add", TARGET])?;
        }
        self.output("cargo", &[&["build", "--release", "--target", TARGET], arguments].concat())?;
        let metadata: serde_json::Value =
            serde_json::from_str(&self.output("cargo", &["metadata", "--format-version=1", "--no-deps"])?)?;
        let target = metadata["target_directory"].as_str().context("cargo named no target directory")?;
        Ok(Path::new(target).join(TARGET).join("release"))
    }

    fn output(&self, program: &str, arguments: &[&str]) -> anyhow::Result<String> {
        let mut command = Command::new(program);
        // Flags for the host's processor mean nothing to WebAssembly.
        command.args(arguments).current_dir(&self.root).env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
        let output =
            command.stderr(std::process::Stdio::inherit()).output().with_context(|| format!("cannot run {program}"))?;
        ensure!(output.status.success(), "`{program} {}` failed", arguments.join(" "));
        Ok(String::from_utf8(output.stdout)?)
    }
}
