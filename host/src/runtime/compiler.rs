//! Compiles uploads in a child process, because a few kilobytes of WebAssembly can take a compiler
//! minutes and gigabytes.

use std::{
    io::{Read, Write},
    path::PathBuf,
    process::Stdio,
};

use bytes::Bytes;
use prometheus_client::metrics::counter::Counter;
use tokio::{io::AsyncWriteExt, process::Command, sync::Semaphore};
use wasmtime::{Engine, component::Component};

use super::{LoadError, cache::Cache};
use crate::{
    config::Limits,
    domain::{excerpt, invalid, require},
};

const MAX_CHILDREN: usize = 2;
/// The child's exit code for input that it has found invalid.
const EXIT_INVALID: u8 = 3;

pub struct Compiler {
    binary: PathBuf,
    limits: Limits,
    cache: Option<Cache>,
    permits: Semaphore,
    compilations: Counter,
}

impl Compiler {
    pub fn new(binary: PathBuf, limits: Limits, cache: Option<Cache>, compilations: Counter) -> Self {
        Self { binary, limits, cache, permits: Semaphore::new(MAX_CHILDREN), compilations }
    }

    /// The component with this digest, if it has been compiled before. Only the parts that run take up memory.
    #[allow(unsafe_code)]
    pub async fn cached(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let cache = self.cache.clone()?;
        let engine = engine.clone();
        let digest = digest.to_owned();
        let load = move || {
            let file = cache.get(&digest)?;
            // SAFETY: the cache gives back only what `compile` has put there.
            let component = unsafe { Component::deserialize_file(&engine, file) };
            component.ok()
        };
        tokio::task::spawn_blocking(load).await.ok()?
    }

    #[allow(unsafe_code)]
    pub async fn compile(&self, engine: &Engine, digest: &str, component: &[u8]) -> Result<Component, LoadError> {
        require!(
            component.starts_with(b"\0asm"),
            "the upload is not a WebAssembly component: send the bytes of a .wasm file"
        );
        // These two bytes of the header are the layer, which is zero in a core module.
        require!(
            component.get(6..8) != Some(&[0, 0]),
            "the upload is a core WebAssembly module, not a component: build it for the target wasm32-wasip2"
        );
        let _permit = self.permits.acquire().await;
        self.compilations.inc();
        let limit = self.limits.compile_time;
        let compiled = tokio::time::timeout(limit.duration(), self.run_child(component)).await;
        let compiled = compiled.map_err(|_| invalid!("the component took more than {limit} to compile"))??;
        let compiled = Bytes::from(compiled);
        if let Some(cache) = self.cache.clone() {
            let name = digest.to_owned();
            let code = compiled.clone();
            let stored = tokio::task::spawn_blocking(move || cache.put(&name, &code)).await;
            if let Ok(Err(error)) = stored {
                tracing::warn!(%error, "cannot keep a compiled component");
            }
        }
        if let Some(mapped) = self.cached(engine, digest).await {
            return Ok(mapped);
        }
        // SAFETY: the bytes are the output of our own compiler, and came over a pipe that nothing
        // else can write to.
        let component = unsafe { Component::deserialize(engine, &compiled) };
        Ok(component.map_err(|error| std::io::Error::other(format!("{error:#}")))?)
    }

    async fn run_child(&self, component: &[u8]) -> Result<Vec<u8>, LoadError> {
        let mut command = Command::new(&self.binary);
        command
            .args(["compile", &self.limits.compile_memory.0.to_string()])
            .env_clear()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.kill_on_drop(true).spawn()?;
        // The child reads all of its input before it writes, so the pipes cannot block each other.
        // If it has died meanwhile, its status says why.
        let _ = child.stdin.take().expect("it is piped").write_all(component).await;
        let output = child.wait_with_output().await?;
        let reason = excerpt(String::from_utf8_lossy(&output.stderr).trim(), 1000);
        let status = output.status;
        let refusal = match status.code() {
            Some(0) => return Ok(output.stdout),
            Some(code) if code == i32::from(EXIT_INVALID) => invalid!("the upload is not a valid component: {reason}"),
            _ => {
                let memory = self.limits.compile_memory;
                invalid!("the compiler gave up on the component, which may use {memory} ({status}): {reason}")
            }
        };
        Err(refusal.into())
    }
}

/// The child's side: a component on standard input becomes machine code on standard output.
pub fn child(memory: u64) -> wasmtime::Result<std::process::ExitCode> {
    // Not every system has this limit. The time limit holds on all.
    #[cfg(unix)]
    let _ = rlimit::Resource::DATA.set(memory, memory);
    // If a container runs out of memory, Linux then ends this process and not the host.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let mut component = Vec::new();
    std::io::stdin().read_to_end(&mut component)?;
    match super::engine()?.precompile_component(&component) {
        Ok(compiled) => std::io::stdout().write_all(&compiled)?,
        Err(error) => {
            eprintln!("{error:#}");
            return Ok(EXIT_INVALID.into());
        }
    }
    Ok(std::process::ExitCode::SUCCESS)
}
