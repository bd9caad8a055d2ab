//! The sandbox: compiles components and makes instances of them.

mod cache;
pub mod compiler;
mod instance;
mod memory;
mod ticker;

use std::time::Duration;

use wasmtime::{
    Engine,
    component::{Component, HasSelf, Linker},
};

pub use self::instance::Instance;
use self::{cache::Cache, compiler::Compiler, instance::Guest, memory::MemoryLimit, ticker::Ticker};
use crate::{
    bindings::{Plugin, PluginPre},
    capability::Capabilities,
    config::{Config, Limits},
    domain::{Invalid, budget::Budget, invalid, plugin::manifest::Manifest},
    telemetry::Metrics,
};

const DESCRIBE_LIMIT: Duration = Duration::from_secs(5);

pub struct Runtime {
    linker: Linker<Guest>,
    compiler: Compiler,
    ticker: Ticker,
    limits: Limits,
    memory: Budget,
}

/// A component that is compiled and linked, ready to be instantiated.
#[derive(Clone)]
pub struct Program(PluginPre<Guest>);

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("cannot run the compiler: {0}")]
    Compiler(#[from] std::io::Error),
}

/// Makes the engine for both the compiler and the host, which must agree on its settings.
fn engine() -> wasmtime::Result<Engine> {
    Engine::new(wasmtime::Config::new().epoch_interruption(true))
}

impl Runtime {
    pub fn new(config: &Config, metrics: &Metrics, memory: Budget) -> wasmtime::Result<Self> {
        let engine = engine()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest: &mut Guest| &mut guest.capabilities)?;
        let cache = config.cache_folder().and_then(|folder| {
            let opened = Cache::open(folder.clone(), &engine);
            opened.inspect_err(|error| tracing::warn!(?folder, %error, "compiled plugins will not be cached")).ok()
        });
        let binary = match &config.compiler {
            Some(binary) => binary.clone(),
            None => std::env::current_exe()?,
        };
        let compiler = Compiler::new(binary, config.limits, cache, metrics.compilations.clone());
        let ticker = Ticker::start(engine)?;
        Ok(Self { linker, compiler, ticker, limits: config.limits, memory })
    }

    /// Loads the component that has this digest. Its bytes are asked for only if it must be compiled.
    pub async fn load<E: From<LoadError>>(
        &self,
        digest: &str,
        bytes: impl Future<Output = Result<impl AsRef<[u8]>, E>>,
    ) -> Result<Program, E> {
        let engine = self.linker.engine();
        let component = match self.compiler.cached(engine, digest).await {
            Some(component) => component,
            None => self.compiler.compile(engine, digest, bytes.await?.as_ref()).await?,
        };
        Ok(self.link(&component)?)
    }

    fn link(&self, component: &Component) -> Result<Program, LoadError> {
        let linked = self.linker.instantiate_pre(component).and_then(PluginPre::new);
        let wrong_world =
            |error| invalid!("the component does not fit the world `tickhost:job/plugin@0.1.1`: {error:#}");
        Ok(Program(linked.map_err(wrong_world)?))
    }

    /// Makes a fresh instance, which starts at its first call.
    pub fn instance(&self, program: &Program, capabilities: Capabilities) -> Instance {
        let memory = MemoryLimit::new(self.limits.guest_memory, self.memory.share());
        Instance::new(program.0.clone(), capabilities, memory, self.limits.call_size, self.ticker.keep_ticking())
    }

    pub async fn describe(&self, program: &Program) -> Result<Manifest, Invalid> {
        let mut instance = self.instance(program, Capabilities::default());
        let described = tokio::time::timeout(DESCRIBE_LIMIT, instance.describe()).await;
        let returned = described.map_err(|_| invalid!("`describe` did not return within {DESCRIBE_LIMIT:?}"))?;
        let manifest = returned.map_err(|abort| invalid!("`describe` failed: {abort}"))?;
        let queries = instance.into_capabilities().queries;
        let whole = Manifest::try_from(manifest).map(|manifest| Manifest { queries, ..manifest });
        let valid = whole.and_then(|manifest| manifest.validate().map(|()| manifest));
        valid.map_err(|error| error.within("the manifest is not valid"))
    }
}
