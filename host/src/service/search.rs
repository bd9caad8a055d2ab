//! Answers "what happened to auction 42?".

use std::time::Duration;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::{IntoParams, ToSchema};

use super::{Error, Host, Result, registry, teams};
use crate::{
    domain::{
        event::check_key,
        finding::Finding,
        id::TaskId,
        task::Task,
        time::{self, Timestamp},
        trigger::Trigger,
    },
    store::{self, data::Watch, task::Choice},
};

/// The most stored tasks of each trigger, and the most records, on one page.
const PAGE: usize = 50;
/// How long a request goes on to older records.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// A row's key, a timer's key or an event's order key. For schedules, the time of an occurrence.
    pub key: String,
    pub plugin: Option<String>,
    pub trigger: Option<String>,
    /// The `older` of the page before.
    pub before: Option<i64>,
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Findings {
    /// What stands now, and then what has happened, the newest first.
    pub findings: Vec<Finding>,
    /// There are older records, which have not been searched. A page may be empty and still have this.
    pub older: Option<i64>,
}

/// What a search means to one trigger.
#[derive(Clone, Copy)]
enum Sought<'a> {
    Key(&'a str),
    Occurrence(Timestamp),
}

pub async fn run(host: &Host, team: &str, search: &Search) -> Result<Findings> {
    check_key(&search.key)?;
    let triggers = chosen(host, team, search).await?;
    let occurrence = time::parse(&search.key).ok();
    let sought = |trigger: &Trigger| {
        occurrence.filter(|_| trigger.source().is_schedule()).map_or(Sought::Key(&search.key), Sought::Occurrence)
    };
    let mut page = Findings::default();
    if search.before.is_none() {
        for trigger in &triggers {
            page.findings.extend(present(host, trigger, sought(trigger)).await?);
        }
    }

    let (conn, began, mut records) = (&mut host.db.read().await?, Instant::now(), Vec::new());
    let (by_time, by_key): (Vec<_>, Vec<_>) =
        triggers.iter().partition(|one| matches!(sought(one), Sought::Occurrence(_)));
    let [by_time, by_key] = [by_time, by_key].map(|some| some.iter().map(|trigger| trigger.id).collect_vec());
    let subject = store::history::Subject { key: &search.key, by_key, occurrence, by_time };
    let mut before = search.before.unwrap_or(i64::MAX);
    while let Some(ids) = store::history::step_before(conn, before).await? {
        if records.len() >= PAGE || began.elapsed() > PATIENCE && Some(before) != search.before {
            page.older = Some(before);
            break;
        }
        let found = store::history::search(conn, &subject, ids.clone(), PAGE).await?;
        before = found.get(PAGE - 1).map_or(ids.start, |(_, last)| last.id);
        records.extend(found);
    }
    for (id, stored) in records {
        let trigger = triggers.iter().find(|trigger| trigger.id == id).expect("only these were searched");
        let key = if let Sought::Key(key) = sought(trigger) { Some(key) } else { None };
        page.findings.extend(Finding::in_record(trigger, stored.id, &stored.record, key));
    }
    Ok(page)
}

async fn chosen(host: &Host, team: &str, Search { plugin, trigger, .. }: &Search) -> Result<Vec<Trigger>> {
    let conn = &mut host.db.read().await?;
    teams::find(conn, team).await?;
    let mut triggers = store::trigger::of_team(conn, Some(team)).await?;
    let fits = |wanted: &Option<String>, name: &String| wanted.as_ref().is_none_or(|wanted| wanted == name);
    triggers.retain(|one| fits(plugin, &one.owner.plugin) && fits(trigger, &one.name));
    if triggers.is_empty() && (plugin.is_some() || trigger.is_some()) {
        return Err(Error::NotFound(format!("team `{team}` has no such plugin or trigger")));
    }
    Ok(triggers)
}

/// Its stored tasks, and a deadline's row that will become one.
async fn present(host: &Host, trigger: &Trigger, sought: Sought<'_>) -> Result<Vec<Finding>> {
    let choice = match sought {
        Sought::Key(key) => Choice { key: Some(key), ..Choice::default() },
        Sought::Occurrence(second) => Choice { second: Some(second), ..Choice::default() },
    };
    let mut tasks = store::task::list(&mut host.db.read().await?, trigger.id, choice, TaskId(0), PAGE as u32).await?;
    let now = host.db.clock().now();
    if trigger.source().deadline().is_some()
        && let Ok(plugin) = registry::load(host, &trigger.owner).await
        && let Ok(Some(watch)) = Watch::of(trigger, &plugin.reach.schema, now)
    {
        let key = Task::new(choice.key.map(str::to_owned), now, None);
        let row = watch.current(&mut host.db.read().await?, &[&key]).await?.pop();
        tasks.extend(row.filter(|row| !tasks.iter().any(|task| task.identity() == row.identity())));
    }
    if tasks.is_empty() {
        return Ok(Vec::new());
    }
    let leases = store::lease::list(&mut host.db.read().await?, trigger.id, None).await?;
    let holder = |task| leases.iter().find(|lease| lease.held.includes(task)).map(|lease| lease.host.as_str());
    Ok(tasks.iter().map(|task| Finding::of_task(trigger, task, holder(task))).collect())
}
