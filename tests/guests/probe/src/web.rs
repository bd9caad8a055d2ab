//! The variant `web`: settings, HTTP, an outbox, and queues for intake.

use serde::{Deserialize, Serialize};
use tickhost_sdk::prelude::*;

use crate::{ENTRY, LEDGER, script::Script};

const URL: Setting = Setting::new("url", "A peer").url();
const OTHER_URL: Setting = Setting::new("other-url", "Another").url();
const TOKEN: Setting = Setting::new("token", "A secret").secret();
const GREETING: Setting = Setting::new("greeting", "Plain text").default("hello");
const OUT: Outbox = Outbox::named("out");
const WEB: Queue<Script> = Queue::named("web");
const UNIQUE: Queue<Numbered> = Queue::named("unique").ordered_by("/key").identified_by("/id");
const BULK: Queue<Numbered> = Queue::named("bulk").ordered_by("/key");

#[derive(Clone, Serialize, Deserialize)]
pub struct Numbered {
    key: String,
    id: u64,
    /// How its first attempt goes wrong.
    fault: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    /// Logs the answer's status and size, and fails unless it is a success.
    Fetch {
        method: String,
        url: String,
        bytes: usize,
    },
    /// Fetches from the setting `url` this number of times.
    Repeat(u32),
    Post {
        body: String,
        key: Option<String>,
    },
    PostTo(String),
    PostSecret,
    /// Posts directly, with no idempotency key.
    PostCarelessly,
    /// Posts directly, with an idempotency key that changes with the attempt.
    PostByAttempt,
    /// Logs the secret, and fails with it in this way.
    Blab(String),
    Greet,
    EnqueueUnique(Numbered),
}

pub fn extend(plugin: Plugin) -> Plugin {
    plugin
        .setting(URL)
        .setting(OTHER_URL)
        .setting(TOKEN)
        .setting(GREETING)
        .outbox(OUT.trigger())
        .each(WEB.trigger().calls_http(), |task| task.data.perform(&task))
        .batch(UNIQUE.trigger(), note)
        .batch(BULK.trigger().batch_size(1000), note)
}

fn note(tasks: Vec<Task<Numbered>>) -> Result<()> {
    LEDGER.insert(ENTRY, tasks.iter().map(|task| format!("{} {:06}", task.data.key, task.data.id)))?;
    let faulty = tasks.iter().find(|task| task.attempt == 1 && task.data.fault.is_some());
    match faulty {
        Some(task) if task.data.fault.as_deref() == Some("trap") => panic!("told to trap"),
        Some(task) => Err(task.blame(Error::retry("told to fail"))),
        None => Ok(()),
    }
}

impl Step {
    pub fn perform<T>(&self, task: &Task<T>) -> Result<()> {
        let secret = || TOKEN.parse::<String>();
        match self {
            Self::Fetch { method, url, bytes } => {
                let request =
                    http::Request::new(method, url).query("q", "a&b c").body("text/plain", vec![b'x'; *bytes]);
                let request = request.header("x-key", "private").header("idempotency-key", task.idempotency_key()?);
                let response = request.timeout(Duration::from_secs(10)).send()?;
                report::info(format_args!("{} {}", response.status, response.body.len()));
                response.success().map(drop)
            }
            Self::Repeat(times) => {
                (0..*times).try_for_each(|_| http::Request::get(&URL.parse::<String>()?).send().map(drop))
            }
            Self::Post { body, key } => {
                let mut message = Message::post(URL).bearer(TOKEN).body("text/plain", body.clone());
                if let Some(key) = key {
                    message = message.order_key(key);
                }
                OUT.send([message])
            }
            Self::PostTo(url) => OUT.send([Message::post(url.as_str())]),
            Self::PostCarelessly => http::Request::post(&URL.parse::<String>()?).send().map(drop),
            Self::PostByAttempt => {
                let request = http::Request::post(&URL.parse::<String>()?);
                request.header("idempotency-key", task.attempt.to_string()).send().map(drop)
            }
            Self::PostSecret => OUT.send([Message::post(URL).json(&[secret()?])?]),
            Self::Blab(how) => {
                report::info(format_args!("{:?}", secret()?));
                match how.as_str() {
                    "panic" => panic!("{}", secret()?),
                    // The secret straddles the point at which a message is cut short.
                    _ => Err(Error::retry(format_args!("{}{}", "x".repeat(1990), secret()?))),
                }
            }
            Self::Greet => LEDGER.insert(ENTRY, GREETING.get()?),
            Self::EnqueueUnique(event) => UNIQUE.enqueue([event.clone()]),
        }
    }
}
