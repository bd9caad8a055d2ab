//! Gives a batch to the guest, and works out from what happens how each task ended.

use std::{collections::HashSet, ops::Range, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::verdict::{Upset, Verdict};
use crate::{
    bindings::{Complaint, wit::handler},
    capability::{Run, Session},
    domain::{
        fate::{Ending, Failure, FailureKind},
        timing::Timing,
        trigger::Delivery,
    },
    runtime::Instance,
};

/// How long tasks of a per-task handler go on joining one commit.
const SHARING: Duration = Duration::from_millis(50);

pub struct Driver<'a> {
    run: &'a Run,
    instance: &'a mut Instance,
    timing: Timing,
    started: Instant,
}

impl<'a> Driver<'a> {
    pub fn new(run: &'a Run, instance: &'a mut Instance) -> Self {
        Self { run, instance, timing: run.trigger.timing(), started: Instant::now() }
    }

    /// `abort` ends the run without blaming a task.
    pub async fn drive(mut self, abort: &CancellationToken) -> Verdict {
        let exceeded = self.session().stopwatch.exceeded();
        let limit = async {
            match abort.run_until_cancelled(exceeded).await {
                Some(limit) => Upset::Misbehaviour(Failure::retry(limit)),
                None => Upset::Blameless("the host is shutting down, or has lost the lease".into()),
            }
        };
        let limit = &mut std::pin::pin!(limit);
        match self.run.trigger.declared.delivery {
            Delivery::Batch => self.all_at_once(limit).await,
            Delivery::Each => self.one_by_one(limit).await,
        }
    }

    async fn all_at_once(&mut self, limit: &mut (impl Future<Output = Upset> + Unpin)) -> Verdict {
        let total = self.run.tasks.len();
        match self.call(0..total, limit).await {
            Ok(()) => Verdict::commit(vec![Ending::Done; total]),
            Err(upset) => upset.verdict_on_all(total),
        }
    }

    /// Runs tasks in one transaction for as long as that equals running each in its own.
    async fn one_by_one(&mut self, limit: &mut (impl Future<Output = Upset> + Unpin)) -> Verdict {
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
            let left_no_trace = session.writes() == writes && session.doomed_by().is_none();
            endings[index] = match result {
                Ok(()) => Ending::Done,
                Err(Upset::Complaints(mut complaints)) if left_no_trace => {
                    failed_keys.extend(key);
                    Ending::Failed(complaints.swap_remove(0).failure)
                }
                Err(upset) => return Self::spoilt_by(index, upset, tasks.len()),
            };
        }
        Verdict::commit(endings)
    }

    /// After a task has spoilt a shared transaction, those before it get a run of their own, and
    /// it is judged only once it has run alone.
    fn spoilt_by(index: usize, upset: Upset, total: usize) -> Verdict {
        let blameless = matches!(upset, Upset::Blameless(_) | Upset::Stale(_));
        let mut verdict = upset.verdict(total, &[index]);
        if index > 0 && !blameless {
            verdict.endings[..index].fill(Ending::Split(index));
            verdict.endings[index] = Ending::Split(1);
        }
        verdict
    }

    async fn call(
        &mut self,
        tasks: Range<usize>,
        limit: &mut (impl Future<Output = Upset> + Unpin),
    ) -> Result<(), Upset> {
        if let Some(index) = self.run.tasks[tasks.clone()].iter().position(|task| task.is_garbled) {
            let failure = Failure::new(FailureKind::Dead, "its stored key or payload is not UTF-8");
            return Err(Upset::Complaints(vec![Complaint { task: Some(index), failure }]));
        }
        let call = async {
            self.session().admit(tasks.clone()).await?;
            let given: Vec<_> =
                self.run.tasks[tasks].iter().map(|task| handler::Task::new(task, &self.timing)).collect();
            let complaints = self.instance.run(&self.run.trigger.declared.name, &given).await?;
            match self.session().doomed_by() {
                _ if !complaints.is_empty() => Err(Upset::Complaints(complaints)),
                Some(swallowed) => Err(swallowed.clone().into()),
                None => Ok(()),
            }
        };
        let upset = tokio::select! {
            biased;
            result = call => return result,
            upset = limit => upset,
        };
        Err(match upset {
            // A peer that is slow to answer is no fault of the plugin's.
            Upset::Misbehaviour(failure) if self.session().awaits_answer() => Upset::Failure(failure),
            other => other,
        })
    }

    fn session(&mut self) -> &mut Session {
        self.instance.capabilities().session.as_mut().expect("a run's instance has a session")
    }
}
