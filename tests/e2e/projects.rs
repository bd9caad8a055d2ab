//! From an empty folder to a job that changes a row, in each language.

use std::{
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::{
    cli::{self, attempt_in},
    rig,
    support::{Api, Database, Host, eventually, guests},
};

crate::tests! {
    Sqlite: a_rust_project_goes_live, deploy_watches_and_tells_what_needs_approval, each_shell_has_completions;
    Sqlite with "npm": a_javascript_project_goes_live, hold_expiry_in_javascript, the_javascript_sdk_conforms;
    Sqlite with "python3": a_python_project_goes_live, hold_expiry_in_python, the_python_sdk_conforms;
    Sqlite: slips_fail_in_rust;
    Sqlite with "npm": slips_fail_in_javascript;
    Sqlite with "python3": slips_fail_in_python;
}

/// Runs a `tickhost` command line in a folder, and checks that it succeeds and prints `part`.
async fn succeeds(folder: &Path, api: &Api, line: &str, part: &str) {
    let output = attempt_in(folder, api, line).await.unwrap_or_else(|error| panic!("{line}: {error}"));
    assert!(output.contains(part), "{line}: {output}");
}

async fn goes_live(db: &Database, language: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let host = Host::start(db, &["--compile-time", "10m"]).await;
    let new = format!("new coupons --lang {language}");
    let project = scratch.path().join("coupons");
    succeeds(scratch.path(), &host, &new, "tickhost test").await;
    assert!(attempt_in(scratch.path(), &host, &new).await.unwrap_err().contains("exists"));
    succeeds(&project, &host, "test", "ok      expiry.toml").await;

    db.run(&std::fs::read_to_string(project.join("schema.sql")).unwrap()).await;
    succeeds(&project, &host, "deploy --approve", "Version 1 of coupons is active").await;
    let mut tail = cli::command(&host, "run logs coupons --follow").spawn().unwrap();
    db.run("INSERT INTO coupon (id, valid_until) VALUES (1, datetime())").await;
    eventually(["EXPIRED"], async || db.rows("SELECT status FROM coupon").await).await;
    let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines();
    let line = lines.next_line().await.unwrap().unwrap();
    assert!(line.ends_with("expire succeeded, 1 of 1 tasks done"), "{line}");
}

async fn a_rust_project_goes_live(db: Database) {
    goes_live(&db, "rust").await;
}

async fn a_javascript_project_goes_live(db: Database) {
    goes_live(&db, "js").await;
}

async fn a_python_project_goes_live(db: Database) {
    goes_live(&db, "python").await;
}

macro_rules! passes {
    ($($test:ident: $line:literal;)+) => {$(
        async fn $test(_: Database) {
            succeeds(&guests::root(), &Api::new(""), $line, "ok  ").await;
        }
    )+};
}

passes! {
    hold_expiry_in_javascript: "test plugins/hold-expiry/js --scenarios plugins/hold-expiry/scenarios";
    hold_expiry_in_python: "test plugins/hold-expiry/python --scenarios plugins/hold-expiry/scenarios";
    the_javascript_sdk_conforms: "test tests/guests/conformance/js --conformance";
    the_python_sdk_conforms: "test tests/guests/conformance/python --conformance";
}

/// The folder of the guests that make an author's typical mistakes, in each language.
fn slips() -> PathBuf {
    guests::root().join("tests/guests/slips")
}

async fn slips_fail_in_rust(_: Database) {
    let scratch = tempfile::tempdir().unwrap();
    std::fs::write(scratch.path().join("plugin.wasm"), guests::component("slips")).unwrap();
    symlink(slips(), scratch.path().join("slips")).unwrap();
    succeeds(scratch.path(), &Api::new(""), "test plugin.wasm --scenarios slips/scenarios", "ok  ").await;
}

async fn slips_fail_in_javascript(_: Database) {
    slips_fail_in_a_run("js").await;
    let parts = ["package.json", "tsconfig.json", "tables.js", "node_modules", "sdk"];
    the_build_refuses("js", "js", &parts, |line| format!("plugin.js({line},")).await;
}

async fn slips_fail_in_python(_: Database) {
    slips_fail_in_a_run("python").await;
    the_build_refuses("python", "py", &["build.py", "tickhost"], |line| format!("plugin.py:{line}:")).await;
}

/// Plays a language's own scenarios, and then those that all languages share.
async fn slips_fail_in_a_run(language: &str) {
    let project = slips().join(language);
    succeeds(&project, &Api::new(""), "test", "ok  ").await;
    succeeds(&project, &Api::new(""), "test plugin.wasm --scenarios ../scenarios", "ok  ").await;
}

/// Builds a language's `refused` file, with these parts of its project. `place` is how an error names a line.
async fn the_build_refuses(language: &str, extension: &str, parts: &[&str], place: fn(usize) -> String) {
    let project = slips().join(language);
    let scratch = tempfile::tempdir().unwrap();
    for part in parts {
        let from = project.join(part);
        let to = scratch.path().join(part);
        if from.is_dir() {
            symlink(from, to).unwrap();
        } else {
            std::fs::copy(from, to).unwrap();
        }
    }
    // jco's sandbox follows no link to an absolute path.
    std::fs::create_dir(scratch.path().join("wit")).unwrap();
    for file in std::fs::read_dir(project.join("wit")).unwrap() {
        let file = file.unwrap();
        std::fs::copy(file.path(), scratch.path().join("wit").join(file.file_name())).unwrap();
    }
    let source = std::fs::read_to_string(project.join(format!("refused.{extension}.in"))).unwrap();
    std::fs::write(scratch.path().join(format!("plugin.{extension}")), &source).unwrap();

    let output = attempt_in(scratch.path(), &Api::new(""), "test").await.unwrap_err();
    assert!(!scratch.path().join("plugin.wasm").exists(), "{output}");
    for (index, line) in source.lines().enumerate() {
        let errors: Vec<&str> = output.lines().filter(|error| error.starts_with(&place(index + 1))).collect();
        match line.split_once(" // ").or(line.split_once(" # ")) {
            Some((_, words)) => assert!(errors.iter().any(|error| error.contains(words)), "{line}: {output}"),
            None => assert!(errors.is_empty(), "{line}: {output}"),
        }
    }
}

async fn deploy_watches_and_tells_what_needs_approval(db: Database) {
    let host = rig::probe(&db, &[]).await;
    let scratch = tempfile::tempdir().unwrap();
    let save = |variant| {
        std::fs::write(scratch.path().join("new"), guests::probe_variant(variant)).unwrap();
        std::fs::rename(scratch.path().join("new"), scratch.path().join("probe.wasm")).unwrap();
    };
    save("second version");
    let developer = host.member("developer").await;
    let mut watch = cli::command(&developer, "deploy probe.wasm --watch").current_dir(scratch.path()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut await_line = async |part| {
        loop {
            let line = lines.next_line().await.unwrap().unwrap();
            if line.contains(part) {
                break;
            }
        }
    };
    await_line("Version 2 of probe is active").await;
    await_line("on the 29th").await;
    save("fixed origin");
    await_line("https://api.example.com").await;
    await_line("tickhost plugin activate probe 3 --approve").await;
}

async fn each_shell_has_completions(_: Database) {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        succeeds(&PathBuf::from("."), &Api::new(""), &format!("completions {shell}"), "dry-run").await;
    }
}
