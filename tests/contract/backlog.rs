//! Counts and searches that go through more rows than one page has.

use itertools::Itertools;

use super::{
    fixture::{Fixture, LOOKALIKES, NOW, add_plugin, add_queue, at, dead_task, keys, new_task, task_in},
    state::swap,
    suite::{Case, Result, case_list},
};
use crate::{
    db::pages,
    domain::{
        id::TaskId,
        task::{State, Task},
    },
    store::{
        backlog,
        idempotency::{self, Scope},
        state, stats,
        task::{self, TaskFilter},
        team,
    },
};

const MANY: u64 = pages::ROWS + 10;

pub fn cases() -> Vec<Case> {
    case_list![tasks_are_counted_past_a_page, state_is_measured_past_a_page]
}

async fn tasks_are_counted_past_a_page(fixture: Fixture) -> Result {
    // The first page ends among tasks that share a key.
    let queued = LOOKALIKES.into_iter().cycle().take(MANY as usize).map(|key| task_in(State::Queued, key));
    let mut given = queued.collect_vec();
    given.extend([
        new_task("pending", at(5)),
        task_in(State::Withheld, "withheld"),
        task_in(State::Spent, "spent"),
        dead_task("dead", "the needle"),
        Task { key: None, ..dead_task("", "broken") },
    ]);

    let mut tx = fixture.begin().await?;
    let long = add_queue(&mut tx, "long").await?;
    let short = add_queue(&mut tx, "short").await?;
    task::insert(&mut tx, short.id, &[dead_task("elsewhere", "the needle")]).await?;
    task::insert(&mut tx, long.id, &given).await?;
    tx.commit().await?;

    let mut reader = fixture.db.read().await?;
    assert_eq!(backlog::stored(&mut reader, &[long.id]).await?, MANY + 5);
    assert_eq!(backlog::unended(&mut reader, &[long.id, short.id]).await?, MANY + 5);
    assert_eq!(team::stored_tasks(&mut reader, long.owner.team_id).await?, MANY + 6);

    let all_stats = stats::of(&mut reader, &[long.id, short.id], NOW).await?;
    let counts = all_stats[&long.id].tallies.iter().map(|tally| (tally.state, tally.count)).sorted().collect_vec();
    let expected =
        [(State::Pending, 1), (State::Queued, MANY), (State::Withheld, 1), (State::Dead, 2), (State::Spent, 1)];
    assert_eq!(counts, expected);

    let filter = TaskFilter { error: Some("needle"), ..TaskFilter::default() };
    let found = task::list(&mut reader, long.id, filter, TaskId(0), 10).await?;
    assert_eq!(keys(&found), ["dead"]);
    Ok(())
}

async fn state_is_measured_past_a_page(fixture: Fixture) -> Result {
    let five_digits = (0..MANY).map(|number| format!("{number:05}")).collect_vec();
    let claims = five_digits.iter().map(|key| (key.as_str(), None)).collect_vec();

    let mut tx = fixture.begin().await?;
    let plugin = add_plugin(&mut tx, "plugin").await?;
    state::swap(&mut tx, plugin.id, vec![swap("é", None, Some("😀"))]).await?;
    assert_eq!(team::stored_state(&mut tx, plugin.team_id, 100).await?, 2 + 4 + 100);
    idempotency::claim(&mut tx, Scope::Plugin(plugin.id), &claims, None, NOW).await?;
    assert_eq!(team::stored_state(&mut tx, plugin.team_id, 0).await?, 2 + 4 + 5 * MANY);
    Ok(())
}
