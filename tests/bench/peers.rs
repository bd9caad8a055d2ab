//! Gives the comparison in `tests/peers` a server, the binary and the plugins.

use std::process::Command;

use crate::support::{guests, host, postgres, process};

pub fn run(arguments: &[String]) {
    let server = postgres::Server::find_or_start(&[]).expect("it needs PostgreSQL");
    let folder = guests::root().join("tests/peers");
    let install = Command::new("npm").args(["install", "--silent", "--no-package-lock"]).current_dir(&folder).status();
    assert!(install.expect("it needs Node 22.18 or later").success());

    let mut compare = Command::new("node");
    compare.arg("compare.js").args(arguments).current_dir(&folder).env("DATABASE_URL", &server.url);
    compare.env("TICKHOST", host::BINARY).env("TICKHOST_PLUGINS", &*guests::BUILT);
    compare.envs(process::on_path("pgbench").map(|pgbench| ("PGBENCH", pgbench)));
    assert!(compare.status().unwrap().success());
}
