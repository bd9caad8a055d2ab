//! Gives a batch to the guest, and works out from what happens how each task ended.

use std::{collections::HashSet, ops::Range, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::result::RunResult;
use crate::{
    bindings::wit::handler,
    capability::Session,
    domain::{
        task::decision::{Ending, Failure, FailureKind, GuestFailure},
        trigger::{Delivery, timing::Timing},
    },
    run::{Abort, Run},
    runtime::Instance,
};

/// How long tasks of a per-task handler go on joining one commit.
const SHARING: Duration = Duration::from_millis(50);

pub struct GuestDriver<'a> {
    run: &'a Run,
    instance: &'a mut Instance,
    timing: Timing,
    started: Instant,
}

impl<'a> GuestDriver<'a> {
    pub fn new(run: &'a Run, instance: &'a mut Instance) -> Self {
        Self { run, instance, timing: run.trigger.timing(), started: Instant::now() }
    }

    /// `cancel` ends the run without blaming a task.
    pub async fn drive(mut self, cancel: &CancellationToken) -> RunResult {
        let exceeded = self.session().tx.stopwatch.exceeded();
        let limit = async {
            match cancel.run_until_cancelled(exceeded).await {
                Some(limit) => Abort::TooSlow(limit),
                None => Abort::Cancelled,
            }
        };
        let limit = &mut std::pin::pin!(limit);
        match self.run.trigger.declared.delivery {
            Delivery::Batch => self.all_at_once(limit).await,
            Delivery::Each => self.one_by_one(limit).await,
        }
    }

    async fn all_at_once(&mut self, limit: &mut (impl Future<Output = Abort> + Unpin)) -> RunResult {
        let total = self.run.tasks.len();
        match self.call(0..total, limit).await {
            Ok(()) => RunResult::ended(vec![Ending::Done; total]),
            Err(abort) => RunResult::aborted(abort, total),
        }
    }

    /// Runs tasks in one transaction for as long as that equals running each in its own.
    async fn one_by_one(&mut self, limit: &mut (impl Future<Output = Abort> + Unpin)) -> RunResult {
        let Run { tasks, trigger, .. } = self.run;
        let mut endings = vec![Ending::Unfinished; tasks.len()];
        let mut failed_keys = HashSet::new();
        for (index, task) in tasks.iter().enumerate() {
            let key = task.key.as_deref().filter(|_| trigger.is_ordered());
            if key.is_some_and(|key| failed_keys.contains(key)) {
                continue;
            }
            if index > 0 && (self.started.elapsed() > SHARING || self.session().has_replaced(task)) {
                break;
            }
            let writes = self.session().writes();
            let result = self.call(index..index + 1, limit).await;
            let session = self.session();
            let left_no_trace = session.writes() == writes && session.tx.error().is_none();
            endings[index] = match result {
                Ok(()) => Ending::Done,
                Err(Abort::Failed(mut failures)) if left_no_trace => {
                    failed_keys.extend(key);
                    Ending::Failed(failures.swap_remove(0).failure)
                }
                Err(abort) => return Self::spoilt_by(index, abort, tasks.len()),
            };
        }
        RunResult::ended(endings)
    }

    /// After a task has spoilt a shared transaction, those before it get a run of their own, and
    /// it is judged only once it has run alone.
    fn spoilt_by(index: usize, abort: Abort, total: usize) -> RunResult {
        let blameless = abort.is_blameless();
        let mut result = RunResult::aborted_by(abort, total, &[index]);
        if index > 0 && !blameless {
            result.endings[..index].fill(Ending::Split(index));
            result.endings[index] = Ending::Split(1);
        }
        result
    }

    async fn call(
        &mut self,
        tasks: Range<usize>,
        limit: &mut (impl Future<Output = Abort> + Unpin),
    ) -> Result<(), Abort> {
        if let Some(index) = self.run.tasks[tasks.clone()].iter().position(|task| task.is_garbled) {
            let failure = Failure::new(FailureKind::Dead, "its stored key or payload is not UTF-8");
            return Err(Abort::Failed(vec![GuestFailure { task: Some(index), failure }]));
        }
        let call = async {
            self.session().give(tasks.clone()).await?;
            let given: Vec<_> =
                self.run.tasks[tasks].iter().map(|task| handler::Task::new(task, &self.timing)).collect();
            let failures = self.instance.run(&self.run.trigger.declared.name, &given).await?;
            match self.session().tx.error() {
                _ if !failures.is_empty() => Err(Abort::Failed(failures)),
                Some(swallowed) => Err(swallowed.clone().into()),
                None => Ok(()),
            }
        };
        let abort = tokio::select! {
            biased;
            result = call => return result,
            abort = limit => abort,
        };
        Err(match abort {
            Abort::TooSlow(limit) if self.session().awaits_answer() => Abort::Unanswered(limit),
            other => other,
        })
    }

    fn session(&mut self) -> &mut Session {
        self.instance.capabilities().session.as_mut().expect("a run's instance has a session")
    }
}
