//! Servers that the tests start from installed programs.
//!
//! The contract suite includes this file and the servers' by their paths, so they use no other part of `support`.

use std::{
    io::Write,
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

const NOBODY: u32 = 65534;

/// A program that is stopped when this is dropped, and also if the tests are killed.
pub struct Process {
    command: Command,
    shell: Child,
    pub folder: TempDir,
}

impl Process {
    pub fn start(program: &Path, arguments: &[String], folder: TempDir) -> Self {
        // The shell waits for the end of its input, which comes when this process ends in any way.
        // PostgreSQL stops at once on QUIT, and the others on TERM.
        let mut shell = unprivileged("sh", folder.path());
        shell
            .args(["-c", r#""$@" >log 2>&1 & read -r signal; kill -${signal:-QUIT} $!; kill -TERM $!; wait"#, "sh"])
            .arg(program)
            .args(arguments);
        Self { shell: shell.stdin(Stdio::piped()).spawn().unwrap(), command: shell, folder }
    }

    /// Stops the program with a signal, and starts it again with an empty log.
    pub fn restart(&mut self, signal: &str) {
        writeln!(self.shell.stdin.as_ref().unwrap(), "{signal}").unwrap();
        self.shell.wait().unwrap();
        std::fs::remove_file(self.folder.path().join("log")).unwrap();
        self.shell = self.command.spawn().unwrap();
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.shell.wait();
    }
}

/// A folder that an unprivileged server can write to.
pub fn shared_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o777)).unwrap();
    folder
}

pub fn is_root() -> bool {
    tempfile::tempfile().unwrap().metadata().unwrap().uid() == 0
}

/// A command that runs as `nobody` if the tests run as root, because the servers refuse to run as root.
pub fn unprivileged(program: impl AsRef<std::ffi::OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Finds a program on the path, and then where Debian keeps servers, the newest PostgreSQL first.
pub fn on_path(program: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian =
        itertools::sorted(versions.map(|version| version.path().join("bin"))).rev().chain(["/usr/sbin".into()]);
    std::env::split_paths(&path).chain(debian).map(|folder| folder.join(program)).find(|file| file.is_file())
}
