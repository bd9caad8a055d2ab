//! Gathers what has become of a trigger's tasks, and writes it in a few statements.

use crate::{
    db::{Conn, Result},
    domain::{
        id::TaskId,
        task::{Standing, State, Task},
        trigger::{Source, Trigger},
    },
    store::{queue, task},
};

pub struct Changes<'a> {
    trigger: &'a Trigger,
    removed: Vec<TaskId>,
    updated: Vec<Task>,
    inserted: Vec<Task>,
    /// Keys that may have stopped being blocked.
    unblocked: Vec<&'a str>,
}

impl<'a> Changes<'a> {
    pub fn new(trigger: &'a Trigger) -> Self {
        Self { trigger, removed: Vec::new(), updated: Vec::new(), inserted: Vec::new(), unblocked: Vec::new() }
    }

    /// Ends a task. If it is a deadline's, and its row may still match, it stays as spent.
    pub fn end(&mut self, task: &'a Task, row_may_match: bool) {
        if row_may_match && matches!(self.trigger.source(), Source::Deadline(_)) {
            return self.keep(task, Standing::new(State::Spent, None));
        }
        self.removed.extend(task.id);
        self.unblock(task);
    }

    /// Keeps a task, with a new standing.
    pub fn keep(&mut self, task: &'a Task, standing: Standing) {
        if standing.state == State::Dead {
            self.unblock(task);
        }
        let list = if task.id.is_some() { &mut self.updated } else { &mut self.inserted };
        list.push(Task { id: task.id, standing, ..Task::new(task.key.clone(), task.scheduled_at, None) });
    }

    fn unblock(&mut self, task: &'a Task) {
        if self.trigger.is_ordered() && task.standing.state != State::Queued {
            self.unblocked.extend(task.key.as_deref());
        }
    }

    /// Writes the changes. The caller has left out the timers that have been moved.
    pub async fn store(self, conn: &mut Conn) -> Result<()> {
        task::remove(conn, &self.removed).await?;
        task::update(conn, &self.updated).await?;
        task::insert(conn, self.trigger.id, &self.inserted).await?;
        queue::release(conn, self.trigger.id, &self.unblocked).await
    }
}
