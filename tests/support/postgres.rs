//! A throw-away PostgreSQL server, from the binaries that are installed.
//!
//! The contract suite includes this file by its path, so it must use no other part of `support`.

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

pub const URL_VARIABLE: &str = "TICKHOST_TEST_POSTGRES";
const NOBODY: u32 = 65534;

pub struct Server {
    /// The server's URL, for a role that may create databases.
    pub url: String,
    process: Option<Process>,
}

/// A program that is stopped when this is dropped, and also if the tests are killed.
pub struct Process {
    command: Command,
    shell: Child,
    pub folder: TempDir,
}

impl Server {
    /// The server that the environment names, or else a new one. `None` if there is neither.
    pub fn find_or_start(settings: &[&str]) -> Option<Self> {
        if let Ok(url) = std::env::var(URL_VARIABLE) {
            return Some(Self { url, process: None });
        }
        Self::start(shared_folder(), settings)
    }

    pub fn start(folder: TempDir, settings: &[&str]) -> Option<Self> {
        let binaries = binaries()?;
        let data = folder.path().join("data");
        let port = free_port();
        let mut init = unprivileged(binaries.join("initdb"), folder.path());
        let made = init
            .arg(&data)
            .args(["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"])
            .output()
            .unwrap();
        assert!(made.status.success(), "initdb failed: {}", String::from_utf8_lossy(&made.stderr));

        let mut arguments =
            ["-D", data.to_str().unwrap(), "-p", &port.to_string(), "-h", "127.0.0.1", "-k", "", "-N", "200"]
                .map(String::from)
                .to_vec();
        arguments.extend(settings.iter().map(|setting| format!("--{setting}")));
        let process = Process::start(&binaries.join("postgres"), &arguments, folder);
        let server = Self { url: format!("postgres://postgres@127.0.0.1:{port}/postgres"), process: Some(process) };
        server.await_ready();
        Some(server)
    }

    /// Stops the server with a signal and starts it again. `INT` stops it in order, and `QUIT` as a crash would.
    pub fn restart(&mut self, signal: &str) {
        let process = self.process.as_mut().expect("only a server of the test's own may be restarted");
        writeln!(process.shell.stdin.as_ref().unwrap(), "{signal}").unwrap();
        process.shell.wait().unwrap();
        process.shell = process.command.spawn().unwrap();
        self.await_ready();
    }

    fn await_ready(&self) {
        let mut probe = Command::new(binaries().unwrap().join("pg_isready"));
        probe.args(["-q", "-d", &self.url]);
        let ready = (0..1200).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(50));
            probe.status().unwrap().success()
        });
        assert!(ready, "PostgreSQL did not start: {}", self.process.as_ref().unwrap().log());
    }
}

impl Process {
    pub fn start(program: &Path, arguments: &[String], folder: TempDir) -> Self {
        // The shell waits for the end of its input, which comes when this process ends in any way.
        // PostgreSQL stops at once on QUIT, and PgBouncer on TERM.
        let mut shell = unprivileged("sh", folder.path());
        shell
            .args(["-c", r#""$@" >log 2>&1 & read -r signal; kill -${signal:-QUIT} $!; kill -TERM $!; wait"#, "sh"])
            .arg(program)
            .args(arguments);
        Self { shell: shell.stdin(Stdio::piped()).spawn().unwrap(), command: shell, folder }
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

/// A command that runs as `nobody` if the tests run as root, because PostgreSQL refuses to run as root.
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

/// The folder of the server's programs.
pub fn binaries() -> Option<PathBuf> {
    Some(on_path("initdb")?.canonicalize().ok()?.parent()?.to_owned())
}
