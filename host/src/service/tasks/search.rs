//! Answers "what happened to auction 42?".

use std::time::Duration;

use chrono::TimeDelta;
use tokio::time::Instant;

use crate::{
    domain::{
        id::TaskId,
        task::{Task, event::check_key, finding::Finding},
        time,
        time::Timestamp,
        trigger::Trigger,
    },
    host::{Host, plugin_cache},
    protocol::search::{Findings, Search},
    service::{Error, Result, lookup},
    store,
    store::task::TaskFilter,
    tables::DeadlineRows,
};

/// The most stored tasks of each trigger, and the most records, on one page.
const PAGE: usize = 50;
/// How long a request goes on to older records.
const SEARCH_TIME: Duration = Duration::from_millis(300);

/// Finds the tasks, rows and occurrences that have a key now, and then the records that name it.
pub async fn run(host: &Host, team: &str, search: &Search) -> Result<Findings> {
    check_key(&search.key)?;
    let triggers = chosen_triggers(host, team, search).await?;
    let occurrence = time::parse(&search.key).ok();
    let sought = |trigger: &Trigger| TaskFilter { key: Some(&search.key), ..TaskFilter::default() }.of(trigger);
    let mut page = Findings::default();
    if search.before.is_none() {
        for trigger in &triggers {
            add_current(host, trigger, sought(trigger), &mut page).await?;
        }
    }

    let conn = &mut host.db.read().await?;
    let began = Instant::now();
    let mut by_time = Vec::new();
    let mut by_key = Vec::new();
    for trigger in &triggers {
        if sought(trigger).second.is_some() {
            by_time.push(trigger.id);
        } else {
            by_key.push(trigger.id);
        }
    }
    let terms = store::search::SearchTerms { key: &search.key, by_key, occurrence, by_time };
    let mut records = Vec::new();
    let mut before = search.before.unwrap_or(i64::MAX);
    while let Some(ids) = store::search::step_before(conn, before).await? {
        // Each page takes at least one step, however long that is.
        let is_out_of_time = began.elapsed() > SEARCH_TIME && Some(before) != search.before;
        if records.len() >= PAGE || is_out_of_time {
            page.older = Some(before);
            break;
        }
        let found = store::search::search(conn, &terms, ids.clone(), PAGE).await?;
        before = found.get(PAGE - 1).map_or(ids.start, |(_, last)| last.id);
        records.extend(found);
    }
    for (id, stored) in records {
        let trigger = triggers.iter().find(|trigger| trigger.id == id).expect("only these were searched");
        page.findings.extend(Finding::in_record(trigger, stored.id, &stored.record, sought(trigger).key));
    }
    Ok(page)
}

async fn chosen_triggers(host: &Host, team: &str, search: &Search) -> Result<Vec<Trigger>> {
    let Search { plugin, trigger, .. } = search;
    let conn = &mut host.db.read().await?;
    lookup::team(conn, team).await?;
    let mut triggers = store::trigger::of_team(conn, Some(team)).await?;
    let fits = |wanted: &Option<String>, name: &String| wanted.as_ref().is_none_or(|wanted| wanted == name);
    triggers.retain(|one| fits(plugin, &one.owner.plugin) && fits(trigger, &one.name));
    if triggers.is_empty() && (plugin.is_some() || trigger.is_some()) {
        return Err(Error::NotFound(format!("team `{team}` has no such plugin or trigger")));
    }
    Ok(triggers)
}

/// Adds a trigger's stored tasks, and the row or the occurrence that will become one.
async fn add_current(host: &Host, trigger: &Trigger, sought: TaskFilter<'_>, page: &mut Findings) -> Result<()> {
    let mut tasks = store::task::list(&mut host.db.read().await?, trigger.id, sought, TaskId(0), PAGE as u32).await?;
    if let Some(second) = sought.second
        && let Some(at) = unplanned(host, trigger, second).await?
    {
        page.findings.push(Finding::of_occurrence(trigger, at));
    }
    let is_deadline = trigger.source().deadline().is_some();
    if tasks.is_empty() && !is_deadline {
        return Ok(());
    }
    let plugin = plugin_cache::load(host, &trigger.owner).await;
    let now = host.db.clock().now();
    let (rows, problem) = match &plugin {
        Ok(plugin) => match DeadlineRows::of(trigger, &plugin.bound.schema, now) {
            Ok(rows) => (rows, None),
            Err(error) => (None, Some(error.to_string())),
        },
        Err(error) => (None, Some(format!("its plugin cannot run: {error}"))),
    };
    if let Some(rows) = rows {
        let wanted = Task::new(sought.key.map(str::to_owned), now, None);
        let row = rows.current(&mut host.db.read().await?, &[&wanted]).await?.pop();
        // The keys are compared as text, because `042` finds the row 42, and none of its tasks and records.
        if let Some(row) = row
            && row.key == wanted.key
            && !tasks.iter().any(|task| task.identity() == row.identity())
        {
            tasks.push(row);
        }
    } else if is_deadline && let Some(problem) = &problem {
        page.warnings.push(format!("the rows of {trigger} have not been looked at, because {problem}"));
    }
    let leases = store::lease::list(&mut host.db.read().await?, trigger.id, None).await?;
    let holder = |task| leases.iter().find(|lease| lease.held.includes(task)).map(|lease| lease.host.as_str());
    page.findings.extend(tasks.iter().map(|task| Finding::of_task(trigger, task, holder(task), problem.as_deref())));
    Ok(())
}

/// The occurrence in this second, if it has become neither a task nor a record yet.
async fn unplanned(host: &Host, trigger: &Trigger, second: Timestamp) -> Result<Option<Timestamp>> {
    let cursor = lookup::cursor(host, trigger).await?;
    let Some((schedule, cursor)) = trigger.schedule().zip(cursor) else { return Ok(None) };
    let just_before = second - TimeDelta::microseconds(1);
    let next = schedule.upcoming(Some(cursor), cursor.max(just_before)).next();
    Ok(next.filter(|&at| (second..second + TimeDelta::seconds(1)).contains(&at)))
}
