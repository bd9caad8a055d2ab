//! `tickhost new`. A project gets a copy of its SDK and of the WIT, so it needs nothing that is unpublished.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, DirEntry, include_dir};

use crate::domain::check_name;

static TEMPLATES: Dir = include_dir!("$CARGO_MANIFEST_DIR/templates");
static WIT: Dir = include_dir!("$CARGO_MANIFEST_DIR/wit");
const PLACEHOLDER: &str = "my-plugin";

#[derive(clap::Args)]
pub struct Options {
    /// The folder to make. Its name is the plugin's
    #[arg(value_name = "NAME")]
    folder: PathBuf,
    #[arg(long, value_enum, default_value = "rust")]
    lang: Language,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum Language {
    Rust,
    Js,
    Python,
}

pub fn run(Options { folder, lang }: Options) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    check_name(&name)?;
    if lang == Language::Rust {
        ensure!(name.starts_with(char::is_alphabetic), "a Rust package's name must start with a letter");
    }
    fs::create_dir(&folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;

    for template in ["common", lang.into()] {
        let files = TEMPLATES.get_dir(template).context("a template is missing")?;
        copy(files, &folder, &name)?;
    }
    let wit_folder = if lang == Language::Rust { "sdk/wit" } else { "wit" };
    copy(&WIT, &folder.join(wit_folder), &name)?;
    println!("Made the plugin `{name}`. Next:\n\n  cd {}\n  tickhost test\n  tickhost deploy", folder.display());
    Ok(())
}

fn copy(template: &Dir<'_>, folder: &Path, plugin: &str) -> Result<()> {
    fs::create_dir_all(folder)?;
    for entry in template.entries() {
        // Under their real names, `.gitignore` and `Cargo.toml` would keep the templates out of the crate.
        let stored_name = entry.path().file_name().unwrap_or_default().to_string_lossy();
        let name = if stored_name == "gitignore" { ".gitignore" } else { stored_name.trim_end_matches(".in") };
        match entry {
            DirEntry::Dir(inner) => copy(inner, &folder.join(name), plugin)?,
            DirEntry::File(file) => {
                let text = file.contents_utf8().context("a template is not text")?;
                fs::write(folder.join(name), text.replace(PLACEHOLDER, plugin))?;
            }
        }
    }
    Ok(())
}
