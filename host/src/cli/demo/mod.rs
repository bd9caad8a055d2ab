//! `tickhost demo`: plays the part of an application, its customers and its partners.

mod script;
mod stage;

use std::net::SocketAddr;

use anyhow::ensure;
use clap::Parser;

use self::stage::Stage;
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
    let built = checkout.build(&PLUGINS.map(|plugin| ["-p", plugin]).concat())?;

    let stop = super::stop_signal()?;
    let scratch = tempfile::tempdir()?;
    let (file, token) = (scratch.path().join("demo.db"), token::secret());
    let database = format!("sqlite://{}", file.display());
    // Named here, so that no TICKHOST_ variable can point the demo at a real database.
    let config =
        Config::try_parse_from(["demo", "--database", &database, "--column-zone", "UTC", "--admin-token", &token])?;
    let server = Server::start(Config { listen: options.listen, ..config }, Clock::database()).await?;
    let url = format!("http://{}", server.address());
    println!("Started a host at {url}, on the scratch database {}", file.display());

    let mut stage = Stage::new(&database, &url, &token).await?;
    let show = async {
        for plugin in PLUGINS {
            stage
                .sql(&std::fs::read_to_string(checkout.root.join("plugins").join(plugin).join("schema/sqlite.sql"))?)
                .await?;
            stage.upload(std::fs::read(built.join(plugin.replace('-', "_")).with_extension("wasm"))?).await?;
        }
        let wrong = stage.play().await?;
        ensure!(wrong.is_empty(), "the end state is wrong:\n{}", wrong.join("\n"));
        println!("\nThe end state is right: every effect committed once.");
        if options.keep {
            println!("\nThe host runs on until Ctrl-C. Its console is at {url}/#token={token}, or try:");
            println!("  curl -H 'Authorization: Bearer {token}' {url}/v1/teams/default/plugins");
        }
        Ok(())
    };
    let mut stop = std::pin::pin!(stop);
    let shown = tokio::select! {
        shown = show => shown,
        () = &mut stop => Err(anyhow::anyhow!("interrupted")),
    };
    server
        .run_until(async {
            if options.keep && shown.is_ok() {
                stop.await
            }
        })
        .await?;
    shown
}
