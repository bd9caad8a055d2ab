//! What a stored task or a record says about one key.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    State, Task,
    record::{Outcome, Record, TaskFailure},
};
use crate::domain::{time::Timestamp, trigger::Trigger};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub plugin: String,
    pub trigger: String,
    pub status: Status,
    /// When the task is or was due, or when the run ended.
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    /// The id of a task that is stored now.
    pub task: Option<i64>,
    /// The id of the record, for what has happened.
    pub run: Option<i64>,
    /// Attempts used up.
    pub attempts: Option<u32>,
    pub reason: Option<String>,
    /// Of the whole run, which may have had other tasks too.
    pub log: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::IntoStaticStr, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Pending,
    Running,
    Retrying,
    Repeated,
    Dead,
    Spent,
    Succeeded,
    Failed,
    Skipped,
    Cancelled,
}

impl From<Outcome> for Status {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Succeeded => Self::Succeeded,
            Outcome::Repeated => Self::Repeated,
            Outcome::Retrying => Self::Retrying,
            Outcome::Failed => Self::Failed,
            Outcome::Dead => Self::Dead,
            Outcome::Skipped => Self::Skipped,
            Outcome::Cancelled => Self::Cancelled,
        }
    }
}

impl Finding {
    fn new(trigger: &Trigger, status: Status, at: Timestamp, reason: Option<String>) -> Self {
        let plugin = trigger.owner.plugin.clone();
        let trigger = trigger.name.clone();
        Self { plugin, trigger, status, at, reason, task: None, run: None, attempts: None, log: None }
    }

    /// The finding for a stored task. `holder` is the host that has leased it, and `problem` is why no host can.
    pub fn of_task(trigger: &Trigger, task: &Task, holder: Option<&str>, problem: Option<&str>) -> Self {
        let standing = &task.standing;
        let timing = trigger.timing();
        let say = |reason: &str| Some(reason.to_owned());
        let waiting = if standing.attempts > 0 { Status::Retrying } else { Status::Pending };
        let (status, reason) = match (standing.state, holder) {
            (_, Some(host)) => (Status::Running, Some(format!("on {host}"))),
            (State::Dead, _) => (Status::Dead, standing.error.clone()),
            (State::Spent, _) => {
                (Status::Spent, say("it has ended, and its row is not delivered again until its time changes"))
            }
            _ if !timing.includes(task.scheduled_at) => {
                (Status::Skipped, say("it was due before the trigger's `since`"))
            }
            _ if trigger.retired => (waiting, say("the active version no longer declares the trigger")),
            _ if trigger.policy().paused => (waiting, say("the trigger is paused, or its plugin is disabled")),
            (State::Withheld, _) => (waiting, say("an earlier event of its key is dead, or waits for a retry")),
            _ => {
                let rate = trigger.policy().rate.map(|rate| format!("the trigger's rate is {rate}"));
                (waiting, problem.and_then(say).or(standing.error.clone()).or(rate))
            }
        };
        let at = standing.due_at.unwrap_or(timing.due(task.scheduled_at));
        Self {
            task: task.id.map(|id| id.0),
            attempts: Some(standing.attempts),
            ..Self::new(trigger, status, at, reason)
        }
    }

    /// The finding for an occurrence that the schedule has not come to yet.
    pub fn of_occurrence(trigger: &Trigger, at: Timestamp) -> Self {
        let task = Task::new(None, at, None);
        let mut finding = Self { attempts: None, ..Self::of_task(trigger, &task, None, None) };
        if trigger.policy().paused {
            finding.reason = Some("the trigger is paused, and an occurrence that passes meanwhile is skipped".into());
        }
        finding
    }

    /// What a record says of a key, or else of its one occurrence. The latest finding comes first.
    pub fn in_record(trigger: &Trigger, id: i64, record: &Record, key: Option<&str>) -> Vec<Self> {
        let finding = |outcome: Outcome, reason, attempts| Self {
            run: Some(id),
            attempts,
            log: record.log.clone(),
            ..Self::new(trigger, outcome.into(), record.ended_at, reason)
        };
        let is_about = |failure: &&TaskFailure| key.is_none() || failure.key.as_deref() == key;
        let failures = record.failures.iter().rev().filter(is_about);
        let mut findings: Vec<Self> =
            failures.map(|failure| finding(failure.outcome, Some(failure.message.clone()), failure.attempts)).collect();
        let has_ended = match key {
            Some(key) => record.keys.iter().any(|ended| ended == key),
            None => record.failures.is_empty(),
        };
        if has_ended {
            let outcome = if record.succeeded > 0 { Outcome::Succeeded } else { record.outcome };
            findings.push(finding(outcome, record.reason.clone(), None));
        }
        findings
    }
}
