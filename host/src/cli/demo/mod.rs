//! `tickhost demo`: simulates an application, its customers and its partners.

mod driver;
mod steps;

use std::net::SocketAddr;

use anyhow::ensure;
use clap::Parser;

use self::driver::Driver;
use super::checkout::Checkout;
use crate::{Clock, Config, Server, domain::access::token};

const PLUGINS: [&str; 4] = ["auction-close", "hold-expiry", "inventory-sync", "daily-settlement"];

#[derive(clap::Args)]
pub struct Options {
    /// Leave the host running afterwards
    #[arg(long)]
    keep: bool,

    /// The address of the host's HTTP API
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let checkout = Checkout::find()?;
    println!("Building the plugins");
    let packages = PLUGINS.map(|plugin| ["-p", plugin]).concat();
    let built = checkout.build(&packages)?;

    let stop = super::stop_signal()?;
    let scratch = tempfile::tempdir()?;
    let file = scratch.path().join("demo.db");
    let token = token::secret();
    let database = format!("sqlite://{}", file.display());
    // These options are given here, so that no TICKHOST_ variable can point the demo at a real database.
    let config =
        Config::try_parse_from(["demo", "--database", &database, "--column-zone", "UTC", "--admin-token", &token])?;
    let server = Server::start(Config { listen: options.listen, ..config }, Clock::database()).await?;
    let url = format!("http://{}", server.address());
    println!("Started a host at {url}, on the scratch database {}", file.display());

    let mut driver = Driver::new(&database, &url, &token).await?;
    let demo = async {
        for plugin in PLUGINS {
            let schema_path = checkout.root.join("plugins").join(plugin).join("schema/sqlite.sql");
            let schema = std::fs::read_to_string(schema_path)?;
            driver.sql(&schema).await?;

            let component_path = built.join(plugin.replace('-', "_")).with_extension("wasm");
            let component = std::fs::read(component_path)?;
            driver.upload(component).await?;
        }
        let mismatches = driver.run_steps().await?;
        ensure!(mismatches.is_empty(), "the end state is wrong:\n{}", mismatches.join("\n"));
        println!("\nThe end state is right: every effect committed once.");
        if options.keep {
            println!("\nThe host runs on until Ctrl-C. Its console is at {url}/#token={token}, or try:");
            println!("  curl -H 'Authorization: Bearer {token}' {url}/v1/teams/default/plugins");
        }
        Ok(())
    };
    let mut stop = std::pin::pin!(stop);
    let result = tokio::select! {
        result = demo => result,
        () = &mut stop => Err(anyhow::anyhow!("interrupted")),
    };
    let shutdown = async {
        if options.keep && result.is_ok() {
            stop.await
        }
    };
    server.run_until(shutdown).await?;
    result
}
