//! Answers "what happened to auction 42?".

use std::time::Duration;

use chrono::TimeDelta;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::{IntoParams, ToSchema};

use crate::{
    domain::{
        id::TaskId,
        task::{Task, event::check_key, finding::Finding},
        time,
        time::Timestamp,
        trigger::Trigger,
    },
    host::{Host, plugin_cache},
    service::{Error, Result, access::teams, triggers},
    store,
    store::task::TaskFilter,
    tables::DeadlineRows,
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
    /// What could not be searched, and why.
    pub warnings: Vec<String>,
}

pub async fn run(host: &Host, team: &str, search: &Search) -> Result<Findings> {
    check_key(&search.key)?;
    let triggers = chosen(host, team, search).await?;
    let occurrence = time::parse(&search.key).ok();
    let sought = |trigger: &Trigger| TaskFilter { key: Some(&search.key), ..TaskFilter::default() }.of(trigger);
    let mut page = Findings::default();
    if search.before.is_none() {
        for trigger in &triggers {
            present(host, trigger, sought(trigger), &mut page).await?;
        }
    }

    let (conn, began, mut records) = (&mut host.db.read().await?, Instant::now(), Vec::new());
    let (by_time, by_key): (Vec<_>, Vec<_>) = triggers.iter().partition(|one| sought(one).second.is_some());
    let [by_time, by_key] = [by_time, by_key].map(|some| some.iter().map(|trigger| trigger.id).collect_vec());
    let subject = store::search::SearchTerms { key: &search.key, by_key, occurrence, by_time };
    let mut before = search.before.unwrap_or(i64::MAX);
    while let Some(ids) = store::search::step_before(conn, before).await? {
        if records.len() >= PAGE || began.elapsed() > PATIENCE && Some(before) != search.before {
            page.older = Some(before);
            break;
        }
        let found = store::search::search(conn, &subject, ids.clone(), PAGE).await?;
        before = found.get(PAGE - 1).map_or(ids.start, |(_, last)| last.id);
        records.extend(found);
    }
    for (id, stored) in records {
        let trigger = triggers.iter().find(|trigger| trigger.id == id).expect("only these were searched");

        page.findings.extend(Finding::in_record(trigger, stored.id, &stored.record, sought(trigger).key));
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

/// Adds its stored tasks, and the row or the occurrence that will become one.
async fn present(host: &Host, trigger: &Trigger, sought: TaskFilter<'_>, page: &mut Findings) -> Result<()> {
    let mut tasks = store::task::list(&mut host.db.read().await?, trigger.id, sought, TaskId(0), PAGE as u32).await?;
    if let Some(second) = sought.second {
        page.findings.extend(unplanned(host, trigger, second).await?.map(|at| Finding::of_occurrence(trigger, at)));
    }
    if tasks.is_empty() && trigger.source().deadline().is_none() {
        return Ok(());
    }
    let (plugin, now) = (plugin_cache::load(host, &trigger.owner).await, host.db.clock().now());
    let problem = plugin.as_ref().err().map(|error| format!("its plugin cannot run: {error}"));
    let watch =
        plugin.as_ref().ok().and_then(|plugin| DeadlineRows::of(trigger, &plugin.bound.schema, now).transpose());
    let problem = problem.or_else(|| Some(watch.as_ref()?.as_ref().err()?.to_string()));
    if let Some(Ok(watch)) = watch {
        let key = Task::new(sought.key.map(str::to_owned), now, None);
        let row = watch.current(&mut host.db.read().await?, &[&key]).await?.pop();
        // `042` finds the row 42, and none of its tasks and records.
        tasks.extend(
            row.filter(|row| row.key == key.key && !tasks.iter().any(|task| task.identity() == row.identity())),
        );
    } else if let Some(problem) = problem.as_ref().filter(|_| trigger.source().deadline().is_some()) {
        page.warnings.push(format!("the rows of {trigger} have not been looked at, because {problem}"));
    }
    let leases = store::lease::list(&mut host.db.read().await?, trigger.id, None).await?;
    let holder = |task| leases.iter().find(|lease| lease.held.includes(task)).map(|lease| lease.host.as_str());
    page.findings.extend(tasks.iter().map(|task| Finding::of_task(trigger, task, holder(task), problem.as_deref())));
    Ok(())
}

/// The occurrence in this second, if it has become neither a task nor a record yet.
async fn unplanned(host: &Host, trigger: &Trigger, second: Timestamp) -> Result<Option<Timestamp>> {
    let cursor = triggers::cursor(host, trigger).await?;
    let Some((schedule, cursor)) = trigger.schedule().zip(cursor) else { return Ok(None) };
    let next = schedule.upcoming(Some(cursor), cursor.max(second - TimeDelta::microseconds(1))).next();
    Ok(next.filter(|&at| (second..second + TimeDelta::seconds(1)).contains(&at)))
}
