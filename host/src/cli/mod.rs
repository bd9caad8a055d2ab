//! The `tickhost` command.

pub mod checkout;
mod cron;
mod demo;
mod doctor;
mod new;
mod project;
mod remote;
mod test;

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, Parser};
use itertools::Itertools;

use crate::{
    Clock, Config, Server,
    config::LogFormat,
    domain::{printable, time::zone::RULES},
    egress,
    runtime::compiler,
    telemetry,
    telemetry::traces::Exporter,
};

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Run a host
    Serve(Box<Config>),
    /// Make a plugin's project
    New(new::Options),
    /// Play a plugin's scenarios on a scratch database
    Test(test::Options),
    /// Build the example plugins, and watch them work on a scratch database
    Demo(demo::Options),
    /// Check a database for what would stop, mislead or slow a host
    Doctor(doctor::Options),
    #[command(flatten)]
    Remote(Box<remote::Command>),
    /// Work with cron expressions
    #[command(subcommand)]
    Cron(cron::Command),
    /// Print the script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Compile the component on standard input. The host runs this itself
    #[command(hide = true)]
    Compile { memory: u64 },
}

pub fn main() -> ExitCode {
    run(Command::parse()).unwrap_or_else(|error| {
        eprintln!("error: {}", describe(&error));
        ExitCode::FAILURE
    })
}

/// An error with its causes, made printable because it may quote a plugin or the application's rows.
fn describe(error: &anyhow::Error) -> String {
    format!("{error:#}").lines().map(printable).join("\n")
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(config) => {
            egress::use_ring();
            let exporter = Exporter::from_environment();
            let working = exporter.as_ref().ok().and_then(Option::as_ref);
            telemetry::start("info,sqlx=error,opentelemetry=warn", config.log_format, working);
            // Platforms set the `OTEL_` variables for every process, so a bad one must not keep jobs from running.
            if let Err(error) = &exporter {
                tracing::error!(%error, "no traces are exported");
            }
            tokio::runtime::Runtime::new()?.block_on(serve(*config))?;
            Ok(ExitCode::SUCCESS)
        }
        Command::New(options) => new::run(options).map(|()| ExitCode::SUCCESS),
        Command::Test(options) => block_on("error", test::run(options)),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "tickhost", &mut script);
            std::io::stdout().write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Demo(options) => block_on("warn,sqlx=error", demo::run(options)),
        Command::Doctor(options) => block_on("error", doctor::run(options)),
        Command::Remote(command) => block_on("error", remote::run(*command)),
        Command::Cron(command) => cron::run(command).map(|()| ExitCode::SUCCESS),
        Command::Compile { memory } => compiler::child(memory).map_err(|error| anyhow::anyhow!("{error:#}")),
    }
}

fn block_on(log_filter: &str, command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<ExitCode> {
    telemetry::start(log_filter, LogFormat::Text, None);
    tokio::runtime::Runtime::new()?.block_on(command)?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let server = Server::start(config, Clock::database()).await?;
    tracing::info!(version = RULES.version, origin = RULES.origin, "zone rules");
    println!("Listening on http://{}", server.address());
    server.run_until(stop).await
}

/// Completes at SIGINT or SIGTERM.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("shutting down");
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
