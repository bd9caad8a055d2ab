//! A throw-away MySQL or MariaDB server, from the binaries that are installed.

use std::{path::PathBuf, time::Duration};

use tempfile::TempDir;

use super::process::{Process, free_port, on_path, shared_folder, unprivileged};

/// Settings for tests. Commits outlive a crash of the server, but do not wait for the disk. The zone is not UTC,
/// so that a time that depends on it shows.
pub const FOR_TESTS: &[&str] = &[
    "innodb-flush-log-at-trx-commit=2",
    "skip-log-bin",
    "loose-innodb-log-writer-threads=0",
    "innodb-doublewrite=0",
    "innodb-file-per-table=0",
    "performance-schema=0",
    "max-connections=500",
    "default-time-zone=+05:45",
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flavour {
    MySql,
    MariaDb,
}

pub struct Server {
    /// The URL of a user who may create databases and users.
    pub url: String,
    process: Option<Process>,
}

impl Flavour {
    pub fn url_variable(self) -> &'static str {
        match self {
            Self::MySql => "TICKHOST_TEST_MYSQL",
            Self::MariaDb => "TICKHOST_TEST_MARIADB",
        }
    }

    /// The server's program, if it is installed.
    pub fn program(self) -> Option<PathBuf> {
        match self {
            // MariaDB may have a link of this name.
            Self::MySql => on_path("mysqld").filter(|path| !path.canonicalize().unwrap().ends_with("mariadbd")),
            Self::MariaDb => on_path("mariadbd"),
        }
    }

    /// What its tests need, for the message that they have not been run.
    pub fn need(self) -> String {
        format!("the binaries of a {self:?} server, or a URL in {}", self.url_variable())
    }
}

impl Server {
    /// The server that the environment names, or else a new one. `None` if there is neither.
    pub fn find_or_start(flavour: Flavour, settings: &[&str]) -> Option<Self> {
        match std::env::var(flavour.url_variable()) {
            Ok(url) => Some(Self { url, process: None }),
            Err(_) => Self::start(flavour, shared_folder(), settings),
        }
    }

    pub fn start(flavour: Flavour, folder: TempDir, settings: &[&str]) -> Option<Self> {
        let program = flavour.program()?;
        // A server that starts deletes the temporary tables that it finds, also another's.
        let path = folder.path().display();
        let common = ["--no-defaults".to_owned(), format!("--datadir={path}/data"), format!("--tmpdir={path}")];
        let (installer, flags) = match flavour {
            Flavour::MySql => (program.clone(), &["--initialize-insecure", "--innodb-doublewrite=0"]),
            Flavour::MariaDb => {
                (on_path("mariadb-install-db")?, &["--auth-root-authentication-method=normal", "--skip-test-db"])
            }
        };
        let made = unprivileged(installer, folder.path()).args(&common).args(flags).output().unwrap();
        assert!(made.status.success(), "{flavour:?} was not set up: {}", String::from_utf8_lossy(&made.stderr));

        let port = free_port();
        let address = ["bind-address=127.0.0.1", &format!("port={port}"), "socket=socket", "loose-mysqlx=0"];
        let settings = address.iter().chain(settings).map(|setting| format!("--{setting}"));
        let process = Process::start(&program, &Vec::from_iter(common.into_iter().chain(settings)), folder);
        await_ready(&process);
        Some(Self { url: format!("mysql://root@127.0.0.1:{port}"), process: Some(process) })
    }

    /// Stops the server with a signal and starts it again. `TERM` stops it in order, and `KILL` as a crash would.
    pub fn restart(&mut self, signal: &str) {
        let process = self.process.as_mut().expect("only a server of the test's own may be restarted");
        process.restart(signal);
        await_ready(process);
    }
}

fn await_ready(process: &Process) {
    let is_ready = (0..1200).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        process.log().contains("ready for connections")
    });
    assert!(is_ready, "the server did not start: {}", process.log());
}
