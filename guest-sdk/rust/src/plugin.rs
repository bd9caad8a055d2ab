//! Puts tables, triggers and handlers together, and exports them.

use std::{cell::OnceCell, marker::PhantomData};

use crate::{
    Arguments, Error, Field, Function, Message, Query, Result, Setting, TableAccess, Task, Trigger,
    bindings::{
        Guest,
        wit::{
            handler,
            manifest::{Delivery, Manifest, Origin},
            sql,
        },
    },
    report,
};

/// A manifest, with a handler for each of its triggers.
#[must_use]
pub struct Plugin {
    manifest: Manifest,
    queries: Vec<Query>,
    handlers: Vec<Handler>,
}

type Handler = Box<dyn Fn(Vec<handler::Task>) -> std::result::Result<(), Vec<Error>>>;

impl Plugin {
    /// Starts a plugin. Its name is up to 63 lower-case letters, digits and hyphens.
    pub fn new(name: &str) -> Self {
        Self {
            manifest: Manifest {
                name: name.to_owned(),
                tables: Vec::new(),
                functions: Vec::new(),
                settings: Vec::new(),
                origins: Vec::new(),
                triggers: Vec::new(),
            },
            queries: Vec::new(),
            handlers: Vec::new(),
        }
    }

    /// Declares what the plugin needs of a table.
    pub fn table(mut self, access: TableAccess) -> Self {
        self.manifest.tables.push(access.declared);
        self
    }

    /// Declares that the plugin calls a database function.
    pub fn function<A: Arguments, R: Field>(mut self, function: &Function<A, R>) -> Self {
        self.manifest.functions.push(function.declaration());
        self
    }

    /// Declares a query that [`query!`](crate::query!) has made.
    pub fn query(mut self, query: Query) -> Self {
        self.queries.push(query);
        self
    }

    /// Declares a setting or a secret.
    pub fn setting(mut self, setting: Setting) -> Self {
        self.manifest.settings.push(setting.declaration());
        if setting.is_url {
            self.manifest.origins.push(Origin::Setting(setting.name.to_owned()));
        }
        self
    }

    /// Declares that requests and messages go to an origin, such as `https://api.example.com`.
    pub fn origin(mut self, origin: &str) -> Self {
        self.manifest.origins.push(Origin::Fixed(origin.to_owned()));
        self
    }

    /// Declares an outbox, by its [`trigger`](crate::Outbox::trigger).
    pub fn outbox(self, trigger: Trigger<Message>) -> Self {
        self.batch(trigger, |_| Ok(()))
    }

    /// Adds a trigger whose handler takes one task.
    ///
    /// Quick tasks share a commit, with the same result as if each had its own.
    pub fn each<T: 'static>(self, trigger: Trigger<T>, handler: impl Fn(Task<T>) -> Result<()> + 'static) -> Self {
        self.add(trigger, Delivery::Each, move |tasks| tasks.into_iter().try_for_each(&handler))
    }

    /// Adds a trigger whose handler takes the tasks that are due, up to the batch size.
    ///
    /// If the handler fails, nothing that it did commits. See [`Task::blame`]. A handler for one task does not fit:
    ///
    /// ```compile_fail,E0631
    /// # use tickhost_sdk::prelude::*;
    /// fn one(_: Task<i64>) -> Result<()> { Ok(()) }
    /// Plugin::new("example").batch(Queue::<i64>::named("numbers").trigger(), one);
    /// ```
    pub fn batch<T: 'static>(
        self,
        trigger: Trigger<T>,
        handler: impl Fn(Vec<Task<T>>) -> Result<()> + 'static,
    ) -> Self {
        self.add(trigger, Delivery::Batch, handler)
    }

    fn add<T: 'static>(
        mut self,
        trigger: Trigger<T>,
        delivery: Delivery,
        handler: impl Fn(Vec<Task<T>>) -> Result<()> + 'static,
    ) -> Self {
        let (mut declared, decode_task) = trigger.finish();
        declared.delivery = delivery;
        self.manifest.triggers.push(declared);
        self.handlers.push(Box::new(move |given| {
            let mut tasks = Vec::with_capacity(given.len());
            let mut unreadable = Vec::new();
            for (index, task) in (0..).zip(given) {
                match decode_task(index, task) {
                    Ok(task) => tasks.push(task),
                    Err(error) => unreadable.push(error),
                }
            }
            if !unreadable.is_empty() {
                return Err(unreadable);
            }
            handler(tasks).map_err(|error| vec![error])
        }));
        self
    }

    fn run(&self, name: &str, tasks: Vec<handler::Task>) -> std::result::Result<(), Vec<handler::Failure>> {
        let index = self.manifest.triggers.iter().position(|trigger| trigger.name == name);
        let handler = &self.handlers[index.expect("the host names a trigger of the manifest")];
        handler(tasks).map_err(|errors| errors.into_iter().map(Error::into_wit).collect())
    }
}

/// Makes the crate a plugin. It takes the function that returns the [`Plugin`].
#[macro_export]
macro_rules! export {
    ($plugin:path) => {
        #[allow(unsafe_code)]
        const _: () = {
            struct Source;

            impl $crate::__private::Source for Source {
                fn plugin() -> $crate::Plugin {
                    $plugin()
                }
            }

            type Exported = $crate::__private::Exported<Source>;
    $crate::__private::export_world!(Exported with_types_in $crate::__private::bindings);
        };
    };
}

/// Names the function that [`export!`] was given.
pub trait Source {
    /// Calls that function.
    fn plugin() -> Plugin;
}

/// The component's exports.
pub struct Exported<S>(PhantomData<S>);

impl<S: Source> Exported<S> {
    fn with_plugin<R>(call: impl FnOnce(&Plugin) -> R) -> R {
        thread_local!(static PLUGIN: OnceCell<Plugin> = const { OnceCell::new() });
        PLUGIN.with(|cell| {
            let plugin = cell.get_or_init(|| {
                std::panic::set_hook(Box::new(|panic| report::error(panic)));
                S::plugin()
            });
            call(plugin)
        })
    }
}

impl<S: Source> Guest for Exported<S> {
    fn describe() -> Manifest {
        Self::with_plugin(|plugin| {
            for Query(declaration) in &plugin.queries {
                sql::declare(declaration);
            }
            plugin.manifest.clone()
        })
    }

    fn run(handler: String, tasks: Vec<handler::Task>) -> std::result::Result<(), Vec<handler::Failure>> {
        Self::with_plugin(|plugin| plugin.run(&handler, tasks))
    }
}
