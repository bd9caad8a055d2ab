//! The sandbox: compiles components and makes instances of them.

pub mod compiler;
mod instance;
mod limits;
mod ticker;

use std::{path::PathBuf, time::Duration};

use wasmtime::{
    Engine,
    component::{HasSelf, Linker},
};

pub use instance::{Instance, Stop};

use self::{compiler::Compiler, instance::Guest, ticker::Ticker};
use crate::{
    bindings::{Plugin, PluginPre},
    capability::Capabilities,
    domain::{Invalid, invalid, manifest::Manifest},
};

const DESCRIBE_LIMIT: Duration = Duration::from_secs(5);

pub struct Runtime {
    linker: Linker<Guest>,
    compiler: Compiler,
    ticker: Ticker,
    memory_limit: usize,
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

/// The compiler and the host must agree on these settings.
fn engine() -> wasmtime::Result<Engine> {
    Engine::new(wasmtime::Config::new().epoch_interruption(true))
}

impl Runtime {
    /// `compiler` is the `tickhost` binary.
    pub fn new(compiler: PathBuf, memory_limit: usize) -> wasmtime::Result<Self> {
        let engine = engine()?;
        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
        Plugin::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest: &mut Guest| &mut guest.capabilities)?;
        Ok(Self { linker, compiler: Compiler::new(compiler), ticker: Ticker::start(engine)?, memory_limit })
    }

    pub async fn load(&self, component: &[u8]) -> Result<Program, LoadError> {
        let component = self.compiler.compile(self.linker.engine(), component).await?;
        let linked = self.linker.instantiate_pre(&component).and_then(PluginPre::new);
        let wrong_world =
            |error| invalid!("the component does not fit the world `tickhost:job/plugin@0.1.0`: {error:#}");
        Ok(Program(linked.map_err(wrong_world)?))
    }

    /// A fresh instance. It starts at its first call.
    pub fn instance(&self, program: &Program, capabilities: Capabilities) -> Instance {
        Instance::new(program.0.clone(), capabilities, self.memory_limit, self.ticker.keep_ticking())
    }

    pub async fn describe(&self, program: &Program) -> Result<Manifest, Invalid> {
        let mut instance = self.instance(program, Capabilities::default());
        let described = tokio::time::timeout(DESCRIBE_LIMIT, instance.describe()).await;
        let manifest = described.map_err(|_| invalid!("`describe` did not return within {DESCRIBE_LIMIT:?}"))?;
        Manifest::try_from(manifest.map_err(|stop| invalid!("`describe` failed: {stop}"))?)
            .map_err(|error| error.within("the manifest is not valid"))
    }
}
