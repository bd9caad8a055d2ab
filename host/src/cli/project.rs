//! Builds a plugin's project with its own language's tools.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use walkdir::WalkDir;

const TARGET: &str = "wasm32-wasip2";
/// What a JavaScript or Python project builds.
const BUILT: &str = "plugin.wasm";
/// The extensions of a project's source files.
const SOURCES: [&str; 7] = ["js", "json", "py", "rs", "toml", "ts", "wit"];

/// The component at a path, which is built first if the path is a project's folder.
pub fn component(path: &Path) -> Result<Vec<u8>> {
    let file = if path.is_dir() { build(path)? } else { path.to_owned() };
    std::fs::read(&file).with_context(|| format!("cannot read {}", file.display()))
}

/// Builds the project in a folder, and returns its component's file.
fn build(folder: &Path) -> Result<PathBuf> {
    let has = |file| folder.join(file).exists();
    if has("Cargo.toml") {
        let files = cargo_build(folder, &[])?;
        let [file] = &files[..] else { bail!("{} must build one crate of the type cdylib", folder.display()) };
        Ok(file.clone())
    } else if has("package.json") {
        if !has("node_modules") {
            run(folder, "npm", &["install"])?;
        }
        run(folder, "npm", &["run", "build"])?;
        Ok(folder.join(BUILT))
    } else if has("build.py") {
        run(folder, "python3", &["build.py"])?;
        Ok(folder.join(BUILT))
    } else {
        bail!(
            "{} is no plugin's project: it has no Cargo.toml, package.json or build.py. `tickhost new` makes one",
            folder.display()
        );
    }
}

/// Builds packages as components, adding the Rust target if it is missing, and returns their files.
pub fn cargo_build(folder: &Path, arguments: &[&str]) -> Result<Vec<PathBuf>> {
    let libraries = output(command(folder, "rustc", &["--print", "target-libdir", "--target", TARGET]))?;
    if !Path::new(libraries.trim()).is_dir() {
        run(folder, "rustup", &["target", "add", TARGET])?;
    }
    let build = ["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"];
    let messages = output(command(folder, "cargo", &[&build, arguments].concat()))?;
    let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let files =
        messages.filter_map(|mut message| serde_json::from_value::<Vec<PathBuf>>(message["filenames"].take()).ok());
    // A dependency may be a cdylib too, and is built into `deps`.
    let is_component = |file: &PathBuf| {
        let is_dependency = file.parent().is_some_and(|folder| folder.ends_with("deps"));
        file.extension() == Some("wasm".as_ref()) && !is_dependency
    };
    Ok(files.flatten().filter(is_component).collect())
}

/// A hash that changes whenever a component's file or a project's sources do.
pub fn fingerprint(path: &Path) -> u64 {
    let is_own = |name: &str| !name.starts_with('.') && !["target", "node_modules"].contains(&name);
    let entries = WalkDir::new(path)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| entry.depth() == 0 || is_own(&entry.file_name().to_string_lossy()));
    let mut hasher = DefaultHasher::new();
    for file in entries.flatten().map(|entry| entry.into_path()) {
        let is_source = file.extension().is_some_and(|extension| SOURCES.iter().any(|source| extension == *source));
        if file == path || is_source {
            std::fs::read(&file).ok().hash(&mut hasher);
            file.hash(&mut hasher);
        }
    }
    hasher.finish()
}

fn command(folder: &Path, program: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(program);
    // Flags for the host's processor mean nothing to WebAssembly, and a build has no use for a token.
    for variable in ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "TICKHOST_TOKEN", "TICKHOST_ADMIN_TOKEN"] {
        command.env_remove(variable);
    }
    command.args(arguments).current_dir(folder).stderr(Stdio::inherit());
    command
}

/// Runs a tool with its output on standard error, because standard output is kept for `tickhost`'s own result.
fn run(folder: &Path, program: &str, arguments: &[&str]) -> Result<()> {
    let mut command = command(folder, program, arguments);
    command.stdout(std::io::stderr());
    output(command).map(drop)
}

fn output(mut command: Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{program} has failed");
    Ok(String::from_utf8(output.stdout)?)
}
