//! Runs the binary's commands.

use std::{path::Path, process::Stdio};

use tokio::{io::AsyncWriteExt, process::Command};

use crate::support::{
    Api,
    host::{BINARY, CACHE},
};

/// The binary's command for a command line, which is split at its spaces.
pub fn command(api: &Api, line: &str) -> Command {
    let mut command = Command::new(BINARY);
    command.args(line.split(' ')).envs([
        ("TICKHOST_URL", &*api.url),
        ("TICKHOST_TOKEN", &api.token),
        ("TICKHOST_CACHE", CACHE),
    ]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

/// What a command prints, if it succeeds, and otherwise its error.
async fn finish(command: &mut Command, input: &[u8]) -> Result<String, String> {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).await.unwrap();
    let output = child.wait_with_output().await.unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(text) } else { Err(text) }
}

pub async fn attempt(api: &Api, line: &str, input: &[u8]) -> Result<String, String> {
    finish(&mut command(api, line), input).await
}

pub async fn attempt_in(folder: &Path, api: &Api, line: &str) -> Result<String, String> {
    finish(command(api, line).current_dir(folder), b"").await
}

pub async fn shows(api: &Api, line: &str, input: impl AsRef<[u8]>, part: &str) -> String {
    let text = attempt(api, line, input.as_ref()).await.unwrap_or_else(|error| panic!("{line}: {error}"));
    assert!(text.split_whitespace().collect::<Vec<_>>().join(" ").contains(part), "{line}:\n{text}");
    text
}
