//! The rules for enqueuing exist in Rust and in each database's SQL. The tables in [`rules`] hold them to one result.

mod rules;

use chrono::TimeDelta;
use itertools::iproduct;
use sea_query::Expr;
use serde_json::value::RawValue;

use self::{
    Due::{At, Never, Now},
    Expected::{Refused, Repeat},
};
use super::{
    fixture::{Fixture, PLUGIN, add_trigger, ids, stored_tasks},
    suite::{Case, Result, case_list},
};
use crate::{
    db::{Conn, Statement, sql},
    domain::{
        excerpt,
        task::{
            State, Task,
            event::{self, Pointers},
        },
        time::Timestamp,
        trigger::{Source, Trigger},
    },
    store::{queue, task, timer},
};

/// The views go by the database's own clock, so a rule's times are far from any present.
const PAST: Timestamp = Timestamp::from_timestamp(1_000_000_000, 1000).unwrap();

pub fn cases() -> Vec<Case> {
    case_list![events_have_one_result, timers_have_one_result]
}

/// An event or a timer, and what must become of it.
struct Rule {
    source: Source,
    request: Request,
    /// A request that is made first, in either way.
    earlier: Option<Request>,
    /// A delayed event that is stored already.
    delayed: Option<Task>,
    expected: Expected,
}

#[derive(Debug, Clone)]
struct Request {
    /// A timer's key.
    key: Option<String>,
    at: Option<Timestamp>,
    payload: Option<String>,
}

#[derive(Debug, PartialEq)]
enum Expected {
    Refused,
    Repeat,
    Stored { key: Option<String>, state: State, due: Due },
}

#[derive(Debug, PartialEq)]
enum Due {
    Never,
    Now,
    At(Timestamp),
}

#[derive(Debug, Clone, Copy)]
enum Way {
    Rust,
    Sql,
}

fn stored(key: Option<&str>, state: State, due: Due) -> Expected {
    Expected::Stored { key: key.map(String::from), state, due }
}

impl Rule {
    fn event(order_key: Option<&str>, payload: &str) -> Self {
        let source = Source::Queue(Pointers { order_key: order_key.map(String::from), id: None });
        let request = Request { key: None, at: None, payload: Some(payload.into()) };
        Self { source, request, earlier: None, delayed: None, expected: Refused }
    }

    fn timer(key: &str, payload: Option<&str>) -> Self {
        let request = Request { key: Some(key.into()), at: None, payload: payload.map(String::from) };
        Self { source: Source::Timer, request, earlier: None, delayed: None, expected: Refused }
    }

    fn with_id(mut self, pointer: &str) -> Self {
        if let Source::Queue(pointers) = &mut self.source {
            pointers.id = Some(pointer.into());
        }
        self
    }

    fn at(mut self, time: Timestamp) -> Self {
        self.request.at = Some(time);
        self
    }

    fn after(self, payload: &str) -> Self {
        let earlier = Request { key: self.request.key.clone(), at: Some(PAST), payload: Some(payload.into()) };
        Self { earlier: Some(earlier), ..self }
    }

    fn behind_delayed(self, key: &str, due_at: Timestamp) -> Self {
        let mut delayed = Task::new(Some(key.into()), due_at, Some("{}".into()));
        delayed.standing.state = State::Delayed;
        Self { delayed: Some(delayed), ..self }
    }

    fn gives(self, expected: Expected) -> Self {
        Self { expected, ..self }
    }
}

async fn events_have_one_result(fixture: Fixture) -> Result {
    check(&fixture, rules::events()).await
}

async fn timers_have_one_result(fixture: Fixture) -> Result {
    check(&fixture, rules::timers()).await
}

async fn check(fixture: &Fixture, rules: Vec<Rule>) -> Result {
    const WAYS: [Way; 2] = [Way::Rust, Way::Sql];
    let mut broken = Vec::new();
    for rule in &rules {
        let earlier_ways: &[Way] = if rule.earlier.is_some() { &WAYS } else { &[Way::Rust] };
        for (&earlier_way, way) in iproduct!(earlier_ways, WAYS) {
            let mut tx = fixture.begin().await?;
            let result = result_of(fixture, &mut tx, rule, earlier_way, way).await?;
            tx.rollback().await;
            if result != rule.expected {
                let request = excerpt(&format!("{:?} {:?}", rule.source, rule.request), 300);
                broken.push(format!("{way:?} gives {result:?}, not {:?}, for {request}", rule.expected));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(())
}

async fn result_of(fixture: &Fixture, tx: &mut Conn, rule: &Rule, earlier_way: Way, way: Way) -> Result<Expected> {
    let trigger = add_trigger(tx, "target", rule.source.clone()).await?;
    task::insert(tx, trigger.id, rule.delayed.as_slice()).await?;
    if let Some(earlier) = &rule.earlier {
        assert!(submit(fixture, tx, &trigger, earlier, earlier_way).await?, "{earlier:?}");
    }
    let known = ids(&stored_tasks(tx, trigger.id).await?);

    if !submit(fixture, tx, &trigger, &rule.request, way).await? {
        return Ok(Refused);
    }
    let mut tasks = stored_tasks(tx, trigger.id).await?;
    let Some(task) = tasks.pop().filter(|task| task.id > known.last().copied()) else { return Ok(Repeat) };
    let others = if rule.source == Source::Timer { Vec::new() } else { known };
    assert_eq!(ids(&tasks), others, "{way:?}");
    assert_eq!(task.payload, rule.request.payload, "{way:?}");

    let now = tx.now().await?;
    let named = |time: Timestamp| if (time - now).abs() < TimeDelta::minutes(1) { Now } else { At(time) };
    assert_eq!(named(task.scheduled_at), rule.request.at.map_or(Now, At), "{way:?}");
    Ok(stored(task.key.as_deref(), task.standing.state, task.standing.due_at.map_or(Never, named)))
}

/// Tells whether the request was accepted.
async fn submit(fixture: &Fixture, tx: &mut Conn, trigger: &Trigger, request: &Request, way: Way) -> Result<bool> {
    match way {
        Way::Rust => submit_in_rust(tx, trigger, request).await,
        Way::Sql => match tx.execute(view_insert(fixture, trigger, request)).await {
            Err(error) if error.is_transient() => Err(error.into()),
            ended => Ok(ended.is_ok()),
        },
    }
}

async fn submit_in_rust(tx: &mut Conn, trigger: &Trigger, request: &Request) -> Result<bool> {
    let Ok(payload) = request.payload.as_deref().map(serde_json::from_str::<&RawValue>).transpose() else {
        return Ok(false);
    };
    let now = tx.now().await?;
    if let Source::Queue(pointers) = trigger.source() {
        let Ok(event) = pointers.event(payload.unwrap(), request.at, now) else { return Ok(false) };
        queue::enqueue(tx, trigger.id, &[&event], now).await?;
    } else {
        let Ok(task) = event::timer(request.key.clone().unwrap(), request.at.unwrap(), payload) else {
            return Ok(false);
        };
        timer::set(tx, trigger.id, &[task]).await?;
    }
    Ok(true)
}

/// The statement by which the application makes the request.
fn view_insert(fixture: &Fixture, trigger: &Trigger, request: &Request) -> Statement {
    let name = trigger.name.as_str();
    let payload = request.payload.as_deref();
    let at = Expr::cust(request.at.map_or("NULL".to_owned(), fixture.dialect.time_literal));
    match request.key.as_deref() {
        None => sql!(fixture.dialect.add_event, plugin = PLUGIN, name, payload, at),
        Some(key) => sql!(fixture.dialect.set_timer, plugin = PLUGIN, name, key, payload, at),
    }
}
