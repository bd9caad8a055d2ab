//! Gives a batch to the guest, and works out from what happens how each task ended.

use std::{collections::HashSet, ops::Range, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    bindings::{Complaint, wit::handler},
    capability::{Interrupt, Run, Session},
    domain::{
        fate::{Ending, Failure, FailureKind},
        timing::Timing,
        trigger::Delivery,
    },
    runtime::{Instance, Stop},
    store::db,
};

/// How long tasks of a per-task handler go on joining one commit.
const SHARING: Duration = Duration::from_millis(50);

/// How a run went, before anything has been committed.
pub struct Verdict {
    pub endings: Vec<Ending>,
    /// Why the run's writes must be rolled back, if they must.
    pub rollback: Option<String>,
    /// The guest trapped, or went past a limit.
    pub misbehaved: bool,
}

impl Verdict {
    pub fn commit(endings: Vec<Ending>) -> Self {
        Self { endings, rollback: None, misbehaved: false }
    }
}

/// Why a run cannot go on or cannot commit.
pub enum Upset {
    /// The guest said so.
    Complaints(Vec<Complaint>),
    /// Any of the tasks may be the cause.
    Failure(Failure),
    /// The same, and the host has had to stop the guest.
    Misbehaviour(Failure),
    /// The rows of these tasks are not as they were.
    Stale(Vec<usize>),
    /// A task cannot share its run.
    NeedsOwnRun,
    /// None of the tasks is the cause.
    Blameless(String),
}

impl From<db::Error> for Upset {
    fn from(error: db::Error) -> Self {
        let kind = if error.is_transient() { FailureKind::Setback } else { FailureKind::Retry(None) };
        Self::Failure(Failure::new(kind, error))
    }
}

impl From<Interrupt> for Upset {
    fn from(interrupt: Interrupt) -> Self {
        match interrupt {
            Interrupt::Database(error) => error.into(),
            Interrupt::Stale(tasks) => Self::Stale(tasks),
            Interrupt::NeedsOwnRun => Self::NeedsOwnRun,
            Interrupt::Crowded => Self::Failure(Failure::new(FailureKind::Setback, interrupt)),
            Interrupt::LeaseLost | Interrupt::TimerChanged | Interrupt::SchemaChanged | Interrupt::Rehearsed => {
                Self::Blameless(interrupt.to_string())
            }
        }
    }
}

impl From<Stop> for Upset {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Interrupted(interrupt) => interrupt.into(),
            Stop::Trapped(_) => Self::Misbehaviour(Failure::retry(stop)),
        }
    }
}

impl Upset {
    /// Rolls back a run of `total` tasks. What names no task falls on the `suspects`.
    pub fn verdict(self, total: usize, suspects: &[usize]) -> Verdict {
        let mut endings = vec![Ending::Unfinished; total];
        let mut blame =
            |tasks: &[usize], ending: Ending| tasks.iter().for_each(|&index| endings[index] = ending.clone());
        let misbehaved = matches!(self, Self::Misbehaviour(_));
        let reason = match self {
            Self::Blameless(reason) => reason,
            Self::Stale(tasks) => {
                blame(&tasks, Ending::Stale);
                Interrupt::Stale(tasks).to_string()
            }
            Self::NeedsOwnRun => {
                blame(suspects, Ending::Split(1));
                Interrupt::NeedsOwnRun.to_string()
            }
            Self::Failure(failure) | Self::Misbehaviour(failure) => {
                blame(suspects, Ending::shared(failure.clone(), suspects.len()));
                failure.message
            }
            Self::Complaints(complaints) => {
                if let Some(general) = complaints.iter().find(|complaint| complaint.task.is_none()) {
                    blame(suspects, Ending::shared(general.failure.clone(), suspects.len()));
                }
                for Complaint { task, failure } in &complaints {
                    blame(task.map(|index| suspects[index]).as_slice(), Ending::Failed(failure.clone()));
                }
                complaints.into_iter().next().map(|complaint| complaint.failure.message).unwrap_or_default()
            }
        };
        Verdict { endings, rollback: Some(reason), misbehaved }
    }
}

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
            Err(upset) => upset.verdict(total, &Vec::from_iter(0..total)),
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
        tokio::select! {
            biased;
            result = call => result,
            upset = limit => Err(upset),
        }
    }

    fn session(&mut self) -> &mut Session {
        self.instance.capabilities().session.as_mut().expect("a run's instance has a session")
    }
}
