//! The kinds of database, and a server of any kind.

use super::{
    Database,
    mysql::{self, Flavour},
    postgres,
    process::shared_folder,
};

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumString, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Sqlite,
    Postgres,
    MySql,
    MariaDb,
}

/// Where databases of one kind are created. It stops a server of its own when it is dropped.
pub enum Server {
    /// SQLite has only files.
    Sqlite,
    Postgres(postgres::Server),
    MySql(mysql::Server, Flavour),
}

/// How a new server is set up.
#[derive(Clone, Copy)]
pub enum Setup {
    /// As it is installed, for measurements.
    Default,
    /// Commits do not wait for the disk.
    ForTests,
}

impl Kind {
    pub fn flavour(self) -> Option<Flavour> {
        match self {
            Self::Sqlite | Self::Postgres => None,
            Self::MySql => Some(Flavour::MySql),
            Self::MariaDb => Some(Flavour::MariaDb),
        }
    }

    /// Whether a server of this kind can be started.
    pub fn is_installed(self) -> bool {
        match self.flavour() {
            Some(flavour) => flavour.program().is_some(),
            None => self == Self::Sqlite || postgres::binaries().is_some(),
        }
    }

    /// The variable that may hold the URL of a server that is running.
    pub fn url_variable(self) -> &'static str {
        self.flavour().map_or(postgres::URL_VARIABLE, Flavour::url_variable)
    }

    /// What is missing, if there is no server of this kind to be had.
    pub fn lack(self) -> Option<String> {
        let is_at_hand = self.is_installed() || std::env::var_os(self.url_variable()).is_some();
        (!is_at_hand).then(|| format!("the binaries of a {self:?} server, or a URL in {}", self.url_variable()))
    }

    fn settings(self, setup: Setup) -> &'static [&'static str] {
        match (setup, self.flavour()) {
            (Setup::Default, _) => &[],
            (Setup::ForTests, Some(_)) => mysql::FOR_TESTS,
            (Setup::ForTests, None) => &["fsync=off"],
        }
    }
}

impl Server {
    /// The server that the environment names, or else a new one.
    pub fn find_or_start(kind: Kind, setup: Setup) -> Self {
        let settings = kind.settings(setup);
        let server = match kind.flavour() {
            Some(flavour) => mysql::Server::find_or_start(flavour, settings).map(|found| Self::MySql(found, flavour)),
            None if kind == Kind::Sqlite => Some(Self::Sqlite),
            None => postgres::Server::find_or_start(settings).map(Self::Postgres),
        };
        server.unwrap_or_else(|| panic!("this needs {}", kind.lack().unwrap_or_default()))
    }

    /// A server for one test alone, with an empty database. It has `more` settings than its setup gives.
    pub async fn start_own(kind: Kind, setup: Setup, more: &[&str]) -> (Self, Database) {
        let settings = [kind.settings(setup), more].concat();
        let server = match kind.flavour() {
            Some(flavour) => {
                mysql::Server::start(flavour, shared_folder(), &settings).map(|own| Self::MySql(own, flavour))
            }
            None if kind == Kind::Sqlite => Some(Self::Sqlite),
            None => postgres::Server::start(shared_folder(), &settings).map(Self::Postgres),
        };
        let server = server.unwrap_or_else(|| panic!("this needs the binaries of a {kind:?} server"));
        let db = Database::create(&server).await;
        (server, db)
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Sqlite => Kind::Sqlite,
            Self::Postgres(_) => Kind::Postgres,
            Self::MySql(_, Flavour::MySql) => Kind::MySql,
            Self::MySql(_, Flavour::MariaDb) => Kind::MariaDb,
        }
    }

    /// Stops the server in order, and starts it again.
    pub fn restart(&mut self) {
        self.stop_and_start("INT", "TERM");
    }

    /// Stops the server as a crash would, and starts it again.
    pub fn crash(&mut self) {
        self.stop_and_start("QUIT", "KILL");
    }

    fn stop_and_start(&mut self, postgres_signal: &str, mysql_signal: &str) {
        match self {
            Self::Sqlite => panic!("SQLite has no server"),
            Self::Postgres(server) => server.restart(postgres_signal),
            Self::MySql(server, _) => server.restart(mysql_signal),
        }
    }
}
