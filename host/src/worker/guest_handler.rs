//! Gives tasks to a plugin's instance.

use std::ops::Range;

use super::driver::Handler;
use crate::{
    bindings::wit::handler,
    capability::Session,
    domain::trigger::timing::Timing,
    run::{Abort, Run},
    runtime::Instance,
};

pub struct GuestHandler {
    pub instance: Instance,
    pub timing: Timing,
}

impl Handler for GuestHandler {
    fn session(&mut self) -> &mut Session {
        self.instance.capabilities().session.as_mut().expect("a run's instance has a session")
    }

    async fn handle(&mut self, run: &Run, tasks: Range<usize>) -> Result<(), Abort> {
        let given: Vec<_> = run.tasks[tasks].iter().map(|task| handler::Task::new(task, &self.timing)).collect();
        let failures = self.instance.run(&run.trigger.declared.name, &given).await?;
        if failures.is_empty() { Ok(()) } else { Err(Abort::Failed(failures)) }
    }
}
