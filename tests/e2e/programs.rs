//! The demo, and the console in a browser.

use std::process::Stdio;

use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::support::{Api, Database, guests, host};

crate::tests! {
    Sqlite: the_demo_ends_right_and_can_stay_up;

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
