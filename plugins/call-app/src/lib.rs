//! Posts due tasks to the application, for jobs that need its own code. An admin adds the triggers.

use serde::Serialize;
use serde_json::value::RawValue;
use tickhost_sdk::prelude::*;

const URL: Setting = Setting::new("url", "Where the due tasks are posted").url();
const APP: Outbox = Outbox::named("app");
/// A message takes further tasks until it is this long.
const FULL_MESSAGE_BYTES: usize = 256 * 1024;

type Payload = Option<Box<RawValue>>;

#[derive(Serialize)]
struct Call<'a> {
    trigger: &'a str,
    tasks: Vec<Due>,
}

#[derive(Serialize)]
struct Due {
    /// The task's idempotency key, which is the same in every delivery.
    id: String,
    key: Option<String>,
    scheduled_at: Instant,
    payload: Payload,
}

tickhost_sdk::export!(plugin);

fn plugin() -> Plugin {
    Plugin::new("call-app").setting(URL).outbox(APP.trigger()).batch(Trigger::open("call"), call)
}

fn call(tasks: Vec<Task<Payload>>) -> Result<()> {
    let trigger = tickhost_sdk::trigger_name()?;
    let mut tasks = tasks.into_iter().peekable();
    while tasks.peek().is_some() {
        let mut call = Call { trigger: &trigger, tasks: Vec::new() };
        let mut bytes = 0;
        while bytes < FULL_MESSAGE_BYTES
            && let Some(task) = tasks.next()
        {
            let id = task.idempotency_key()?;
            let due = Due { id, key: task.key, scheduled_at: task.scheduled_at, payload: task.data };
            bytes += serde_json::to_string(&due)?.len();
            call.tasks.push(due);
        }
        APP.send([Message::post(URL).json(&call)?])?;
    }
    Ok(())
}
