//! The handler of the queue `do`.

use serde::{Deserialize, Serialize};
use tickhost_sdk::{Constraint, prelude::*};

use crate::{DO, GREETING, ID, ITEM, N, OUT, STATUS, TOKEN, URL, VERSION, WAKE, note, queries};

#[derive(Serialize, Deserialize)]
pub struct Event {
    key: String,
    #[serde(flatten)]
    operation: Operation,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "kebab-case")]
enum Operation {
    Note { text: String },
    Describe,
    Add { id: i64, by: i64, below: i64 },
    Finish { id: i64 },
    Upsert { id: i64, n: i64, version: i64 },
    Purge { below: i64 },
    Pick,
    Drain { below: i64 },
    Tally { id: i64 },
    Differ { n: Option<i64> },
    Reset,
    Totals { id: i64, ids: Vec<i64>, text: String },
    Find { text: String },
    Clash { id: i64 },
    Once { text: String },
    Count,
    Later { text: String, seconds: u64 },
    Forward { text: String },
    Post { text: String },
    Greet,
    Log { text: String },
    Fail { outcome: String },
}

pub fn perform(task: Task<Event>) -> Result<()> {
    match task.data.operation {
        Operation::Note { text } => note(text),
        Operation::Describe => note(format_args!(
            "{} {} {}",
            task.key.unwrap_or_default(),
            task.attempt,
            task.scheduled_at.timestamp_micros()
        )),
        Operation::Add { id, by, below } => {
            let changed = ITEM.update().filter(N.lt(below)).increase(N, by).by_key(&[id], ID, |id| *id).run()?;
            note(changed[0])
        }
        Operation::Finish { id } => STATUS.transition("NEW", "DONE").filter(ID.eq(id)).run(),
        Operation::Upsert { id, n, version } => {
            let fresh = ITEM.upsert_if_newer((ID, N, VERSION), [(id, Some(n), version)], VERSION)?;
            note(fresh[0])
        }
        Operation::Purge { below } => note(ITEM.delete().filter(N.lt(below)).returning(ID)?.len()),
        Operation::Pick => {
            let not_done = !STATUS.eq("DONE");
            let wanted = not_done.and(N.is_null().or(N.ge(10)));
            let ids = ITEM.select(ID).filter(wanted).descending(ID).limit(2).fetch()?;
            note(joined(&ids))
        }
        Operation::Drain { below } => drain(below),
        Operation::Tally { id } => tally(id),
        Operation::Differ { n } => {
            let ids = |filter| ITEM.select(ID).filter(filter).ascending(ID).fetch().map(|ids| joined(&ids));
            let from_value = ids(N.differs_from(n))?;
            let from_column = ids(N.differs_from(VERSION))?;
            let same_as_column = ids(!N.differs_from(VERSION))?;
            note(format_args!("{from_value} / {from_column} / {same_as_column}"))
        }
        Operation::Totals { id, ids, text } => queries::totals(id, &ids, &text),
        Operation::Find { text } => queries::find(text.parse()?, task.scheduled_at),
        Operation::Reset => note(ITEM.update().all_rows().set(N, 0).count()?),
        Operation::Clash { id } => ITEM.insert(ID, [id]).map_err(|error| match error.constraint() {
            Some(Constraint::Unique) => Error::permanent("unique"),
            _ => error,
        }),
        Operation::Once { text } if idempotency::first_time(&text)? => note(text),
        Operation::Once { .. } => Ok(()),
        Operation::Count => {
            let old: Option<u32> = state::get("n")?;
            let new = old.unwrap_or(0) + 1;
            state::compare_and_swap("n", old.as_ref(), Some(&new))?;
            note(new)
        }
        Operation::Later { text, seconds } => WAKE.set([(text, task.scheduled_at + Duration::from_secs(seconds))]),
        Operation::Forward { text } => {
            DO.enqueue([Event { key: "forwarded".into(), operation: Operation::Note { text } }])
        }
        Operation::Post { text } => OUT.send([Message::post(URL).bearer(TOKEN).body("text/plain", text)]),
        Operation::Greet => note(GREETING.parse::<String>()?),
        Operation::Log { text } => {
            report::info(text);
            Ok(())
        }
        Operation::Fail { outcome } => note("never").and(Err(failure(&outcome))),
    }
}

fn joined(ids: &[i64]) -> String {
    ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",")
}

fn drain(below: i64) -> Result<()> {
    loop {
        match ITEM.delete().filter(N.lt(below)).limit(2).count()? {
            0 => return Ok(()),
            deleted => note(deleted)?,
        }
    }
}

fn tally(id: i64) -> Result<()> {
    let inserted = ITEM.insert_new(ID, [id, id + 1, id + 2], ())?;
    let updated = ITEM.update().filter(ID.eq(id)).set(N, 1).count()?;
    ITEM.update().set(N, 2).by_key(&[id], ID, |id| *id).run()?;
    let moved = STATUS.transition("NEW", "DONE").filter(ID.ge(id)).returning(())?.len();
    note(format_args!("{} {updated} {moved}", inserted.count()?))
}

fn failure(outcome: &str) -> Error {
    let message = "told to";
    let minute = Duration::from_secs(60);
    match outcome {
        "retry" => Error::retry_after(minute, message),
        "snooze" => Error::snooze(minute, message),
        "dead" => Error::dead(message),
        "permanent" => Error::permanent(message),
        _ => panic!("{message}"),
    }
}
