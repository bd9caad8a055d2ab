//! One instance of a plugin, which serves one run.

use std::time::Duration;

use wasmtime::{Store, UpdateDeadline, component::ResourceTable};
use wasmtime_wasi::{HostWallClock, WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::{memory::MemoryLimit, ticker::Ticking};
use crate::{
    bindings,
    bindings::{Plugin, PluginPre, wit},
    capability::Capabilities,
    config::Size,
    domain::{task::decision::GuestFailure, time::clock::RunClock},
    run::Abort,
};

const MAX_RESOURCES: usize = 10_000;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub struct Guest {
    pub capabilities: Capabilities,
    wasi: WasiCtx,
    http: WasiHttpCtx,
    resources: ResourceTable,
    memory: MemoryLimit,
}

pub struct Instance {
    store: Store<Guest>,
    program: PluginPre<Guest>,
    started: Option<Plugin>,
    _ticking: Ticking,
}

impl Instance {
    pub(super) fn new(
        program: PluginPre<Guest>,
        capabilities: Capabilities,
        memory: MemoryLimit,
        call_size: Size,
        ticking: Ticking,
    ) -> Self {
        let mut wasi = WasiCtx::builder();
        wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).max_random_size(MAX_RANDOM_BYTES);
        if let Some(session) = &capabilities.session {
            wasi.wall_clock(session.tx.run.clock.clone());
        }
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_RESOURCES);

        let guest = Guest { capabilities, wasi: wasi.build(), http: WasiHttpCtx::new(), resources, memory };
        let mut store = Store::new(program.engine(), guest);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(call_size.0);
        store.set_epoch_deadline(1);
        // Tokio's own yield, unlike Wasmtime's, lets timers and sockets go first.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        Self { store, program, started: None, _ticking: ticking }
    }

    pub fn capabilities(&mut self) -> &mut Capabilities {
        &mut self.store.data_mut().capabilities
    }

    pub fn into_capabilities(self) -> Capabilities {
        self.store.into_data().capabilities
    }

    pub(super) async fn describe(&mut self) -> Result<wit::manifest::Manifest, Abort> {
        let described = async {
            let (plugin, store) = self.start().await?;
            plugin.call_describe(store).await
        };
        described.await.map_err(|error| self.abort(&error))
    }

    /// Calls a handler, and returns the failures that it reports. An empty list means success.
    pub async fn run(&mut self, handler: &str, tasks: &[wit::handler::Task]) -> Result<Vec<GuestFailure>, Abort> {
        let ran = async {
            let (plugin, store) = self.start().await?;
            let Err(mut failures) = plugin.call_run(&mut *store, handler, tasks).await? else {
                return Ok(Vec::new());
            };
            for failure in &mut failures {
                let message = std::mem::take(&mut failure.message);
                failure.message = store.data().capabilities.mask(message);
            }
            let failures: Vec<GuestFailure> = bindings::all(failures)?;
            wasmtime::ensure!(!failures.is_empty(), "`run` failed with an empty list of failures");
            let in_range = failures.iter().filter_map(|failure| failure.task).all(|index| index < tasks.len());
            wasmtime::ensure!(in_range, "`run` blamed a task that it was not given");
            Ok(failures)
        };
        ran.await.map_err(|error| self.abort(&error))
    }

    /// Instantiates the component, unless an earlier call has done so.
    async fn start(&mut self) -> wasmtime::Result<(&Plugin, &mut Store<Guest>)> {
        let plugin = match self.started.take() {
            Some(plugin) => plugin,
            None => self.program.instantiate_async(&mut self.store).await?,
        };
        Ok((self.started.insert(plugin), &mut self.store))
    }

    /// Finds out why a call did not return. The instance cannot be called again.
    fn abort(&mut self, error: &wasmtime::Error) -> Abort {
        if let Some(abort) = error.downcast_ref::<Abort>() {
            return abort.clone();
        }
        let cause = self.capabilities().mask(error.root_cause().to_string());
        let message = match self.capabilities().report.last_error.take() {
            Some(logged) => format!("{logged} ({cause})"),
            None => cause,
        };
        Abort::Trapped(message)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView { hooks: &mut self.capabilities, table: &mut self.resources, ctx: &mut self.http }
    }
}

impl HostWallClock for RunClock {
    fn resolution(&self) -> Duration {
        Duration::from_micros(1)
    }

    fn now(&self) -> Duration {
        let micros = RunClock::now(self).timestamp_micros();
        Duration::from_micros(micros.try_into().unwrap_or(0))
    }
}
