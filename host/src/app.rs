//! Puts a host together, and takes it down in order.

use std::{
    io::{IsTerminal, Write},
    net::SocketAddr,
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use tokio::{net::TcpListener, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    api,
    config::Config,
    db,
    db::Db,
    domain::{budget::Budget, invalid, random, time::clock::Clock},
    egress::Egress,
    host::{Host, plugin_cache::PluginCache, presence},
    quota::Quotas,
    runtime::Runtime,
    scheduler, service,
    service::{access::tokens, change::HOST, plugins::activation, secrets, triggers::time_columns},
    signals::Signals,
    telemetry::Metrics,
};

/// Connections beyond one for each worker. A worker needs a second connection to renew its lease.
const SPARE_CONNECTIONS: u32 = 6;
/// How long a shutdown waits for the database's connections to close.
const CLOSE_LIMIT: Duration = Duration::from_secs(5);

/// A running host. Dropping it stops the host abruptly.
pub struct Server {
    host: Arc<Host>,
    address: SocketAddr,
    shutdown: CancellationToken,
    parts: JoinSet<()>,
}

impl Server {
    /// Opens the database, and starts the scheduler and the API.
    pub async fn start(config: Config, clock: Clock) -> anyhow::Result<Self> {
        let listener =
            TcpListener::bind(config.listen).await.with_context(|| format!("cannot listen on {}", config.listen))?;
        let address = listener.local_addr()?;
        let host = open(config, clock, Egress::new(None)).await?;
        prepare(&host).await?;
        tracing::info!(host = host.name, %address, "started");

        let shutdown = CancellationToken::new();
        let mut parts = JoinSet::new();
        parts.spawn(scheduler::run(Arc::clone(&host), shutdown.clone()));
        parts.spawn(api::serve(listener, Arc::clone(&host), shutdown.clone()));
        Ok(Self { host, address, shutdown, parts })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves until `stop` completes or a part fails. Then it takes no more work, and waits for
    /// what is under way.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let failed = tokio::select! {
            () = stop => None,
            ended = self.parts.join_next() => ended,
        };
        self.shutdown.cancel();
        let mut endings = Vec::from_iter(failed);
        while let Some(ended) = self.parts.join_next().await {
            endings.push(ended);
        }
        let _ = tokio::time::timeout(CLOSE_LIMIT, presence::leave(&self.host)).await;
        let _ = tokio::time::timeout(CLOSE_LIMIT, self.host.db.close()).await;
        for ended in endings {
            ended?;
        }
        Ok(())
    }
}

/// Opens the database and puts a host's parts together, with nothing running yet.
pub(crate) async fn open(config: Config, clock: Clock, egress: Egress) -> anyhow::Result<Arc<Host>> {
    let metrics = Metrics::default();
    let vault = config.vault()?;
    let connections = config.workers + config.reserve() + SPARE_CONNECTIONS;
    let options = db::Options {
        connections,
        limits: config.limits,
        clock,
        statements: metrics.statements.clone(),
        is_read_only: false,
        locks_first: config.lock_first,
    };
    let db = Db::open(&config.database.url, options).await.context("cannot open the database")?;
    db::migration::run(&db, config.accept_publication).await.context("cannot set up the host's tables")?;
    let request_memory = Budget::new(config.limits.request_memory.0);
    let runtime = Runtime::new(&config, &metrics, db.memory().clone()).map_err(|error| anyhow::anyhow!("{error:#}"))?;
    let machine = gethostname::gethostname();
    let suffix = hex::encode(random::<2>());
    let name = format!("{}:{}:{suffix}", machine.display(), std::process::id());
    Ok(Arc::new(Host {
        name,
        config,
        db,
        runtime,
        metrics,
        vault,
        egress,
        plugins: PluginCache::default(),
        signals: Signals::default(),
        quotas: Quotas::default(),
        request_memory,
    }))
}

async fn prepare(host: &Host) -> anyhow::Result<()> {
    time_columns::keep_zone(host).await?;
    presence::arrive(host).await?;
    host.signals.pulse(true);
    secrets::reseal(host).await?;
    activation::activate_waiting(host, HOST).await;
    tokens::provide_first(host, |token| hand_over(token, &host.config.new_token_file)).await?;
    Ok(())
}

/// Shows the first admin token on the terminal, or else writes it to a file. Output that is no terminal ends
/// up in a log, where a token must not.
fn hand_over(token: &str, file: &Path) -> service::Result<()> {
    if std::io::stdout().is_terminal() {
        println!("Admin token, shown only this once: {token}");
        return Ok(());
    }
    let file = write_for_owner(file, token).map_err(|error| {
        invalid!("cannot write the admin token to {}: {error}. Set --admin-token or --new-token-file", file.display())
    })?;
    println!("The admin token is in {}", file.display());
    Ok(())
}

/// Replaces a file with one that only its owner can read, and returns its full path.
fn write_for_owner(path: &Path, text: &str) -> std::io::Result<std::path::PathBuf> {
    let path = std::path::absolute(path)?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    writeln!(file, "{text}")?;
    file.persist(&path)?.sync_all()?;
    Ok(path)
}
