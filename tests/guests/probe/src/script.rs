//! The steps that a test can ask for.

use serde::{Deserialize, Serialize};
use tickhost_sdk::prelude::*;

use crate::{ACCOUNT, ACCOUNT_ID, ACCOUNT_STATUS, BALANCE, ENTRY, GATE, GATE_NAME, LEDGER, LOOSE, SPLIT, TIMER};

#[derive(Clone, Serialize, Deserialize)]
pub struct Script {
    pub steps: Vec<Step>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Write(String),
    Log(String),
    /// Writes what the guest's clock says.
    WriteTime,
    /// Writes only if this idempotency key is new.
    WriteOnce {
        key: String,
        keep_seconds: Option<u64>,
    },
    /// Writes, and carries on whatever the answer.
    WriteCarelessly(String),
    /// Adds amounts to accounts, in one call, where the balance is at most this. Writes which changed.
    Deposit {
        amounts: Vec<(i64, i64)>,
        up_to: i64,
    },
    /// Tries all that the manifest does not declare, and writes each answer.
    Trespass,
    /// Deletes the accounts a page at a time, with a checkpoint after each. It fails at an account
    /// for which the gate `stop ID` is open, and waits at one for which `wait ID` is.
    Purge {
        page: u32,
        pause_ms: u64,
    },
    /// Adds one to a number in the plugin's state, and writes it.
    Count(String),
    /// Adds the accounts that are not there, and writes which.
    Open(Vec<i64>),
    Split(String),
    Enqueue(Script),
    SetTimer {
        key: String,
        at: Instant,
        script: Script,
    },
    CancelTimer(String),
    /// Waits until this gate is open.
    Await(String),
    /// Fails unless this gate is open.
    Need(String),
    /// Fails unless this gate is open, and blames its own task of the batch.
    NeedByName(String),
    /// Snoozes unless this gate is open.
    SnoozeFor(String),
    Web(crate::web::Step),
    Checkpoint,
    GiveUp,
    Trap,
    Spin,
    Sleep,
    Hog,
    /// Holds so many MiB until this gate is open.
    Hoard(usize, String),
    Recurse,
    Flood,
    /// Writes an entry of so many MiB.
    WriteHuge(usize),
    Nest(u32),
    /// Reads the whole ledger.
    ReadAll,
}

pub fn is_open(gate: &str) -> Result<bool> {
    Ok(!GATE.select(GATE_NAME).filter(GATE_NAME.eq(gate)).fetch()?.is_empty())
}

fn write(entry: impl ToString) -> Result<()> {
    LEDGER.insert(ENTRY, [entry.to_string()])
}

impl Script {
    pub fn perform<T>(&self, task: &Task<T>) -> Result<()> {
        self.steps.iter().try_for_each(|step| step.perform(task))
    }
}

impl Step {
    pub fn perform<T>(&self, task: &Task<T>) -> Result<()> {
        match self {
            Self::Write(entry) => write(entry)?,
            Self::Log(line) => report::info(line),
            Self::WriteTime => write(format_args!("{:?}", tickhost_sdk::now()))?,
            Self::WriteOnce { key, keep_seconds } => {
                if idempotency::claim([key, key], keep_seconds.map(Duration::from_secs))? == [true, false] {
                    write(key)?;
                }
            }
            Self::WriteCarelessly(entry) => {
                let answer = write(entry).map_err(|error| error.constraint());
                report::info(format_args!("{answer:?}"));
            }
            Self::Deposit { amounts, up_to } => {
                let deposit = ACCOUNT.update().filter(BALANCE.le(*up_to)).by_key(amounts, ACCOUNT_ID, |(id, _)| *id);
                let changed = deposit.increase(BALANCE, |(_, amount)| *amount).run()?;
                write(format_args!("{changed:?}"))?;
            }
            Self::Trespass => {
                for answer in try_undeclared() {
                    match answer {
                        Ok(()) => write("allowed")?,
                        Err(error) => write(error)?,
                    }
                }
            }
            Self::Purge { page, pause_ms } => purge(*page, Duration::from_millis(*pause_ms), task)?,
            Self::Count(key) => {
                let old: Option<u32> = state::get(key)?;
                let new = old.unwrap_or(0) + 1;
                if !state::compare_and_swap(key, old.as_ref(), Some(&new))? {
                    return Err(Error::retry_after(Duration::ZERO, "another run was first"));
                }
                write(new)?;
            }
            Self::Open(ids) => {
                let added = ACCOUNT.insert_new(ACCOUNT_ID, ids.clone(), ACCOUNT_ID)?;
                write(format_args!("{added:?}"))?;
            }
            Self::Split(text) => {
                let parts = SPLIT.call_each([(text.clone(), 2), (text.clone(), 3)])?;
                write(parts.join(" "))?;
            }
            Self::Enqueue(script) => LOOSE.enqueue([script.clone()])?,
            Self::SetTimer { key, at, script } => TIMER.set_with([(key, *at, script.clone())])?,
            Self::CancelTimer(key) => TIMER.cancel([key])?,
            Self::Await(gate) => {
                while !is_open(gate)? {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
            Self::Need(gate) | Self::NeedByName(gate) | Self::SnoozeFor(gate) if is_open(gate)? => {}
            Self::Need(gate) => return Err(Error::retry(format_args!("{gate} is shut"))),
            Self::NeedByName(gate) => return Err(task.blame(Error::retry(format_args!("{gate} is shut")))),
            Self::SnoozeFor(gate) => {
                return Err(Error::snooze(Duration::from_secs(60), format_args!("{gate} is shut")));
            }
            Self::Web(step) => step.perform(task)?,
            Self::Checkpoint => state::checkpoint(&0)?,
            Self::GiveUp => return Err(Error::permanent("told to give up")),
            Self::Trap => panic!("told to trap"),
            Self::Spin => loop {
                std::hint::spin_loop();
            },
            Self::Sleep => std::thread::sleep(Duration::from_secs(3600)),
            Self::Hog => drop(std::hint::black_box(vec![1_u8; 1 << 30])),
            Self::Hoard(mib, gate) => {
                let _hoard = std::hint::black_box(Vec::<u8>::with_capacity(mib << 20));
                Self::Await(gate.clone()).perform(task)?;
            }
            Self::Recurse => {
                recurse(u64::MAX);
            }
            Self::Flood => (0..100_000).for_each(|_| report::info("x".repeat(1000))),
            Self::WriteHuge(mib) => LEDGER.insert(ENTRY, ["x".repeat(mib << 20)])?,
            Self::Nest(levels) => {
                let nested = (0..*levels).fold(GATE_NAME.is_null(), |inner, _| !inner);
                GATE.select(GATE_NAME).filter(nested).fetch()?;
            }
            Self::ReadAll => drop(LEDGER.select(ENTRY).fetch()?),
        }
        Ok(())
    }
}

fn recurse(depth: u64) -> u64 {
    if depth == 0 { 0 } else { std::hint::black_box(recurse(std::hint::black_box(depth - 1))) ^ depth }
}

fn purge<T>(page: u32, pause: Duration, task: &Task<T>) -> Result<()> {
    let mut last: Option<i64> = state::cursor()?;
    loop {
        let ids = ACCOUNT.select(ACCOUNT_ID).ascending(ACCOUNT_ID).after(ACCOUNT_ID, last).limit(page).fetch()?;
        let Some(&end) = ids.last() else { return Ok(()) };
        std::thread::sleep(pause);
        if is_open(&format!("wait {end}"))? {
            Step::Await("go".into()).perform(task)?;
        }
        ACCOUNT.delete().by_key(&ids, ACCOUNT_ID, |id| *id).expect(BALANCE, |_| 0).run()?;
        write(format_args!("{ids:?}"))?;
        if is_open(&format!("stop {end}"))? {
            return Err(Error::retry("told to stop"));
        }
        state::checkpoint(&end)?;
        last = Some(end);
    }
}

fn try_undeclared() -> Vec<Result<()>> {
    let secret = LEDGER.column::<String>("secret");
    let extra = Table::named("extra");
    vec![
        extra.select(extra.column::<i64>("id")).fetch().map(drop),
        GATE.select(GATE_NAME).filter(extra.exists(Filter::all())).fetch().map(drop),
        LEDGER.select(secret).fetch().map(drop),
        LEDGER.select(ENTRY).filter(secret.eq("x")).fetch().map(drop),
        LEDGER.select(ENTRY).ascending(secret).fetch().map(drop),
        LEDGER.insert_returning(ENTRY, ["x".to_owned()], secret).map(drop),
        LEDGER.insert(secret, ["x".to_owned()]),
        LEDGER.update().all_rows().set(ENTRY, "x").run(),
        GATE.select(GATE_NAME).lock().fetch().map(drop),
        ACCOUNT.update().all_rows().set(ACCOUNT_STATUS, "CLOSED").run(),
        ACCOUNT_STATUS.transition("CLOSED", "OPEN").all_rows().run(),
        LEDGER.delete().all_rows().run(),
        SPLIT.call(("x".into(), 1)).map(drop),
        Queue::named("other").enqueue([Script { steps: Vec::new() }]),
    ]
}
