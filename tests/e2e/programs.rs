//! The demo, and the console in a browser.

use std::process::Stdio;

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::{
    rig,
    support::{
        Api, Database, guests,
        host::{self, assert_contains},
        postgres,
    },
};

crate::tests! {
    Sqlite: the_demo_ends_right_and_can_stay_up;
    Sqlite with "chromium": the_console_shows_the_triggers;
}

async fn the_demo_ends_right_and_can_stay_up(_: Database) {
    // Built here first, so that the demo does not wait for another test's build.
    guests::component("probe");
    let demo = || {
        let mut command = Command::new(host::BINARY);
        command.arg("demo").stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        command
    };
    let ended = demo().output().await.unwrap();
    let shown = String::from_utf8(ended.stdout).unwrap();
    assert!(
        ended.status.success() && shown.contains("auction 3: WON") && shown.contains("The end state is right"),
        "{shown}"
    );

    let mut kept = demo().arg("--keep").spawn().unwrap();
    let mut lines = BufReader::new(kept.stdout.take().unwrap()).lines();
    let hint = loop {
        let line = lines.next_line().await.unwrap().unwrap();
        if line.contains("curl") {
            break line;
        }
    };
    let (token, url) = hint.split_once("Bearer ").unwrap().1.split_once("' ").unwrap();
    let plugins = Api { token: token.into(), ..Api::new(url) }.get("").await;
    assert_eq!(plugins[0]["name"], "auction-close");
}

async fn the_console_shows_the_triggers(db: Database) {
    let host = rig::shipped(&db, "hold-expiry").await;
    host.trigger("hold-expiry", "expire").pause(true).await;
    let page = async |token: &str| {
        let profile = tempfile::tempdir().unwrap();
        let mut browser = Command::new("chromium");
        browser.args([
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
        ]);
        browser.args([
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--virtual-time-budget=2000",
            "--dump-dom",
        ]);
        browser
            .args(postgres::is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()));
        String::from_utf8(browser.arg(format!("{}/#token={token}", host.url)).output().await.unwrap().stdout)
            .unwrap()
            .into()
    };
    assert_contains(&page(host::TOKEN).await, "<td>expire</td><td>deadline</td><td>paused</td>");
    assert_contains(&page("guess").await, "the token is not known");
}
