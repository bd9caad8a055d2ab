//! Gives a batch to its handler, and works out from what happens how each task ended.

use std::{collections::HashSet, ops::Range, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::result::RunResult;
use crate::{
    capability::Session,
    domain::{
        task::{
            Task,
            decision::{Ending, Failure, FailureKind, GuestFailure},
        },
        trigger::Delivery,
    },
    run::{Abort, Run},
};

/// How long tasks of a per-task handler go on joining one commit.
const MAX_SHARING_TIME: Duration = Duration::from_millis(50);

/// What does a run's work: a plugin's instance, or a job's statement.
pub trait Handler {
    fn session(&mut self) -> &mut Session;

    /// Handles the run's tasks that have these indexes.
    async fn handle(&mut self, run: &Run, tasks: Range<usize>) -> Result<(), Abort>;
}

pub struct Driver<'a, H> {
    run: &'a Run,
    handler: &'a mut H,
    started: Instant,
}

impl<'a, H: Handler> Driver<'a, H> {
    pub fn new(run: &'a Run, handler: &'a mut H) -> Self {
        Self { run, handler, started: Instant::now() }
    }

    /// Runs the tasks. `cancel` ends the run without blaming a task.
    pub async fn drive(mut self, cancel: &CancellationToken) -> RunResult {
        let exceeded = self.session().tx.stopwatch.exceeded();
        let interruption = async {
            match cancel.run_until_cancelled(exceeded).await {
                Some(limit) => Abort::TooSlow(limit),
                None => Abort::Cancelled,
            }
        };
        let interruption = &mut std::pin::pin!(interruption);
        match self.run.trigger.declared.delivery {
            Delivery::Batch => self.all_at_once(interruption).await,
            Delivery::Each => self.one_by_one(interruption).await,
        }
    }

    async fn all_at_once(&mut self, interruption: &mut (impl Future<Output = Abort> + Unpin)) -> RunResult {
        let total = self.run.tasks.len();
        match self.call(0..total, interruption).await {
            Ok(()) => RunResult::ended(vec![Ending::Done; total]),
            Err(abort) => RunResult::aborted(abort, total),
        }
    }

    /// Runs tasks in one transaction for as long as that equals running each in its own.
    async fn one_by_one(&mut self, interruption: &mut (impl Future<Output = Abort> + Unpin)) -> RunResult {
        let Run { tasks, trigger, .. } = self.run;
        let mut endings = vec![Ending::Unfinished; tasks.len()];
        let mut failed_keys = HashSet::new();
        for (index, task) in tasks.iter().enumerate() {
            let key = task.key.as_deref().filter(|_| trigger.is_ordered());
            // A task must not overtake an earlier one of its key that has failed.
            if key.is_some_and(|key| failed_keys.contains(key)) {
                continue;
            }
            if index > 0 && self.needs_later_run(task) {
                break;
            }
            let writes_before = self.session().writes();
            let result = self.call(index..index + 1, interruption).await;
            let session = self.session();
            let has_changed_nothing = session.writes() == writes_before && session.tx.error().is_none();
            endings[index] = match result {
                Ok(()) => Ending::Done,
                Err(Abort::Failed(mut failures)) if has_changed_nothing => {
                    failed_keys.extend(key);
                    Ending::Failed(failures.swap_remove(0).failure)
                }
                Err(abort) => return RunResult::aborted_in_shared_transaction(abort, tasks.len(), index),
            };
        }
        RunResult::ended(endings)
    }

    /// Whether the run must end before this task: it has gone on long enough, or has moved or cancelled this timer.
    fn needs_later_run(&mut self, task: &Task) -> bool {
        self.started.elapsed() > MAX_SHARING_TIME || self.session().has_replaced(task)
    }

    /// Calls the handler with these tasks, until it returns or is interrupted.
    async fn call(
        &mut self,
        tasks: Range<usize>,
        interruption: &mut (impl Future<Output = Abort> + Unpin),
    ) -> Result<(), Abort> {
        if let Some(index) = self.run.tasks[tasks.clone()].iter().position(|task| task.is_garbled) {
            let failure = Failure::new(FailureKind::Dead, "its stored key or payload is not UTF-8");
            return Err(Abort::Failed(vec![GuestFailure { task: Some(index), failure }]));
        }
        let abort = tokio::select! {
            biased;
            result = self.call_handler(tasks) => return result,
            abort = interruption => abort,
        };
        match abort {
            Abort::TooSlow(limit) if self.session().awaits_http_answer() => Err(Abort::Unanswered(limit)),
            other => Err(other),
        }
    }

    async fn call_handler(&mut self, tasks: Range<usize>) -> Result<(), Abort> {
        self.session().start_tasks(tasks.clone()).await?;
        self.handler.handle(self.run, tasks).await?;
        // A database error fails the run even if the guest has ignored it.
        match self.session().tx.error() {
            Some(ignored) => Err(ignored.clone().into()),
            None => Ok(()),
        }
    }

    fn session(&mut self) -> &mut Session {
        self.handler.session()
    }
}
