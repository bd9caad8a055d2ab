//! A throw-away PostgreSQL server, from the binaries that are installed.

use std::{path::PathBuf, process::Command};

use tempfile::TempDir;

use super::process::{Process, free_port, on_path, shared_folder, unprivileged};

pub const URL_VARIABLE: &str = "TICKHOST_TEST_POSTGRES";

pub struct Server {
    /// The server's URL, for a role that may create databases.
    pub url: String,
    process: Option<Process>,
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
        self.process.as_mut().expect("only a server of the test's own may be restarted").restart(signal);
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

/// The folder of the server's programs.
pub fn binaries() -> Option<PathBuf> {
    Some(on_path("initdb")?.canonicalize().ok()?.parent()?.to_owned())
}
