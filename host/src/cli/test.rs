//! `tickhost test`.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use walkdir::WalkDir;

use super::{describe, project};
use crate::{
    domain::task::document,
    scenario::{Interrupted, Runner, Scenario},
};

static CONFORMANCE: Dir = include_dir!("$CARGO_MANIFEST_DIR/conformance");

#[derive(clap::Args)]
pub struct Options {
    /// A project, which is built first, or a component
    #[arg(value_name = "DIR|FILE", default_value = ".")]
    plugin: PathBuf,
    /// A scenario, or a folder of them [default: the project's `scenarios`]
    #[arg(long, value_name = "PATH")]
    scenarios: Option<PathBuf>,
    /// Play the suite for SDKs, on the plugin `conformance`
    #[arg(long, conflicts_with = "scenarios")]
    conformance: bool,
    /// A PostgreSQL or MySQL server to make scratch databases on, in place of SQLite
    #[arg(long, value_name = "URL")]
    database: Option<String>,
    /// Also play each with every run aborted once, and compare the ends
    #[arg(long)]
    faults: bool,
    /// Show each run's statements on the application's tables, with their time and rows
    #[arg(long)]
    sql: bool,
}

pub async fn run(options: Options) -> Result<()> {
    ensure!(options.plugin.extension() != Some("toml".as_ref()), "that is a scenario: name it with --scenarios");
    let component = project::component(&options.plugin)?;
    let scratch = tempfile::tempdir()?;
    let place = if options.conformance {
        CONFORMANCE.extract(scratch.path())?;
        scratch.path().to_owned()
    } else {
        let project = if options.plugin.is_dir() { &options.plugin } else { Path::new("") };
        options.scenarios.unwrap_or_else(|| project.join("scenarios"))
    };
    let files = list(&place)?;
    let runner = Runner {
        component: &component,
        server: options.database.as_deref(),
        faults: options.faults,
        shows_sql: options.sql,
    };

    let mut failed = 0;
    for file in &files {
        let name = file.file_name().unwrap_or_default().display();
        let began = Instant::now();
        match run_file(&runner, file).await {
            Ok(()) => println!("ok      {name} ({:.1} s)", began.elapsed().as_secs_f32()),
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Err(error) => {
                failed += 1;
                println!("FAILED  {name}: {}\n", describe(&error));
            }
        }
    }
    ensure!(failed == 0, "{failed} of {} scenarios have failed", files.len());
    Ok(())
}

fn list(place: &Path) -> Result<Vec<PathBuf>> {
    let entries = WalkDir::new(place).sort_by_file_name().into_iter().map_ok(|entry| entry.into_path());
    let is_toml = |file: &PathBuf| file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    let files: Vec<_> = entries.filter_ok(is_toml).try_collect().context("cannot read the scenarios")?;
    ensure!(!files.is_empty(), "{} has no scenario: their names end in .toml", place.display());
    Ok(files)
}

async fn run_file(runner: &Runner<'_>, file: &Path) -> Result<()> {
    let scenario = Scenario::read(&fs::read(file)?)?;
    let mut schema = String::new();
    for name in &scenario.schema {
        let part = file.with_file_name(name.replace("{database}", runner.dialect()));
        let variant = part.with_extension(format!("{}.sql", runner.dialect()));
        let part = if variant.exists() { variant } else { part };
        let bytes = fs::read(&part).with_context(|| format!("cannot read {}", part.display()))?;
        schema += &document::decode(&bytes)?;
        schema += if schema.trim_end().ends_with(';') { "\n" } else { "\n;\n" };
    }
    Box::pin(runner.run(&scenario, &schema)).await
}
