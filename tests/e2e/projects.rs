//! From an empty folder to a job that changes a row, in each language.

use std::path::{Path, PathBuf};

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
}

async fn succeeds(folder: &Path, api: &Api, line: &str, part: &str) {
    let output = attempt_in(folder, api, line).await.unwrap_or_else(|error| panic!("{line}: {error}"));
    assert!(output.contains(part), "{line}: {output}");
}

async fn goes_live(db: &Database, language: &str) {
    let (scratch, host) = (tempfile::tempdir().unwrap(), Host::start(db, &["--compile-time", "10m"]).await);
    let (new, project) = (format!("new coupons --lang {language}"), scratch.path().join("coupons"));
    succeeds(scratch.path(), &host, &new, "tickhost test").await;
    assert!(attempt_in(scratch.path(), &host, &new).await.unwrap_err().contains("exists"));
    succeeds(&project, &host, "test", "ok      expiry.toml").await;

    db.run(&std::fs::read_to_string(project.join("schema.sql")).unwrap()).await;
    succeeds(&project, &host, "deploy --approve", "Version 1 of coupons is active").await;
    let mut tail = cli::command(&host, "run logs coupons --follow").spawn().unwrap();
    db.run("INSERT INTO coupon (id, valid_until) VALUES (1, datetime())").await;
    eventually(["EXPIRED"], async || db.rows("SELECT status FROM coupon").await).await;
    let line = BufReader::new(tail.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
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

async fn deploy_watches_and_tells_what_needs_approval(db: Database) {
    let (host, scratch) = (rig::probe(&db, &[]).await, tempfile::tempdir().unwrap());
    let save = |variant| {
        std::fs::write(scratch.path().join("new"), guests::probe_variant(variant)).unwrap();
        std::fs::rename(scratch.path().join("new"), scratch.path().join("probe.wasm")).unwrap();
    };
    save("second version");
    let mut watch = cli::command(&host.member("developer").await, "deploy probe.wasm --watch")
        .current_dir(scratch.path())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut await_line = async |part| while !lines.next_line().await.unwrap().unwrap().contains(part) {};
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
