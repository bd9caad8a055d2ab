//! A throw-away MySQL or MariaDB server, from the binaries that are installed.

use std::{process::Command, time::Duration};

use super::postgres::{Process, free_port, on_path, shared_folder, unprivileged};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flavour {
    MySql,
    MariaDb,
}

pub struct Server {
    /// The URL of a user who may create databases and users.
    pub url: String,
    /// Stops the server when it is dropped.
    _process: Option<Process>,
}

impl Flavour {
    fn url_variable(self) -> &'static str {
        match self {
            Self::MySql => "TICKHOST_TEST_MYSQL",
            Self::MariaDb => "TICKHOST_TEST_MARIADB",
        }
    }

    /// What its tests need, for the message that they have not been run.
    pub fn need(self) -> String {
        format!("the binaries of a {self:?} server, or a URL in {}", self.url_variable())
    }
}

impl Server {
    /// The server that the environment names, or else a new one. `None` if there is neither.
    pub fn find_or_start(flavour: Flavour) -> Option<Self> {
        match std::env::var(flavour.url_variable()) {
            Ok(url) => Some(Self { url, _process: None }),
            Err(_) => Self::start(flavour),
        }
    }

    /// The settings are the defaults, except that a commit does not wait for the disk.
    pub fn start(flavour: Flavour) -> Option<Self> {
        let folder = shared_folder();
        let data = format!("--datadir={}", folder.path().join("data").display());
        let (program, mut init, own_settings) = match flavour {
            Flavour::MySql => {
                // MariaDB may have a link of this name.
                let program = on_path("mysqld").filter(|path| !path.canonicalize().unwrap().ends_with("mariadbd"))?;
                let mut init = unprivileged(&program, folder.path());
                init.args(["--no-defaults", "--initialize-insecure", &data]);
                (program, init, &["--mysqlx=0", "--sync-binlog=0"][..])
            }
            Flavour::MariaDb => {
                let mut init = unprivileged(on_path("mariadb-install-db")?, folder.path());
                init.args(["--no-defaults", "--auth-root-authentication-method=normal", "--skip-test-db", &data]);
                (on_path("mariadbd")?, init, &[][..])
            }
        };
        run(&mut init);

        let port = free_port();
        let mut arguments = vec!["--no-defaults".to_owned(), data, format!("--port={port}")];
        let settings = ["--bind-address=127.0.0.1", "--socket=socket", "--innodb-flush-log-at-trx-commit=0"];
        arguments.extend(settings.iter().chain(own_settings).map(ToString::to_string));
        let process = Process::start(&program, &arguments, folder);
        await_ready(&process, port);
        Some(Self { url: format!("mysql://root@127.0.0.1:{port}"), _process: Some(process) })
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
}

fn await_ready(process: &Process, port: u16) {
    let is_ready = (0..1200).any(|_| {
        std::thread::sleep(Duration::from_millis(50));
        process.log().contains("ready for connections")
    });
    assert!(is_ready, "the server on port {port} did not start: {}", process.log());
}
