//! The keyed scan: finds the events that are next in their keys' order.

use itertools::Itertools;

use super::{BatchFinder, Scanned};
use crate::{
    db::{Conn, Page, Result},
    domain::{
        task::{State, Task},
        trigger::Source,
    },
    store,
    store::{queue, queue::Barrier},
};

/// The most events that one claim withholds before it lets others have a turn.
const MAX_WITHHELD: usize = 10_000;

impl BatchFinder<'_> {
    /// Reads on from the last key, and wraps round to the start, until it finds keys that are free.
    pub(super) async fn scan_keyed(&self, tx: &mut Conn, last_key: &mut String, limit: usize) -> Result<Scanned> {
        let mut has_more = queue::promote(tx, self.trigger.id, self.now).await?;
        let mut has_read_start = last_key.is_empty();
        let mut withheld = 0;
        while withheld < MAX_WITHHELD {
            let Page { rows: mut tasks, cut, .. } =
                store::task::after_key(tx, self.trigger.id, State::Queued, last_key, limit).await?;
            let is_full = cut.is_some() || tasks.len() == limit;
            let page_end = tasks.last().and_then(|task| task.key.clone());
            // A key that is not UTF-8 may sort earlier as it is read than as it is stored.
            let next_page = page_end.filter(|end| is_full && end.as_str() > last_key.as_str());

            tasks.retain(|task| !self.is_key_leased(task));
            let unleased = tasks.len();
            has_more |= self.apply_barriers(tx, &mut tasks).await?;
            withheld += unleased - tasks.len();

            if !tasks.is_empty() {
                // An outbox's run holds its keys until its slowest message has been answered, so it takes only one.
                if *self.trigger.source() == Source::Outbox {
                    let of_first_key = tasks.iter().take_while(|task| task.key == tasks[0].key).count();
                    tasks.truncate(of_first_key);
                    return Ok(Scanned { tasks, has_more: true });
                }
                return Ok(Scanned { tasks, has_more: has_more || is_full || !has_read_start });
            }

            *last_key = next_page.unwrap_or_default();
            let is_at_end = last_key.is_empty();
            if is_at_end {
                if has_read_start {
                    return Ok(Scanned { tasks: Vec::new(), has_more });
                }
                has_read_start = true;
            }
        }
        Ok(Scanned { tasks: Vec::new(), has_more: true })
    }

    fn is_key_leased(&self, task: &Task) -> bool {
        task.key.as_deref().is_some_and(|key| self.leased_keys.contains(key))
    }

    /// Takes the events that must wait for an earlier one out of `tasks`, and withholds them from later claims. Of
    /// keys that are free again it releases the next events, and tells whether there were any.
    async fn apply_barriers(&self, tx: &mut Conn, tasks: &mut Vec<Task>) -> Result<bool> {
        let keys = tasks.iter().filter_map(|task| task.key.as_deref()).dedup().collect_vec();
        if keys.is_empty() {
            return Ok(false);
        }
        let barriers = queue::barriers(tx, self.trigger.id, &keys, self.trigger.policy().on_dead).await?;
        let must_wait = |task: &mut Task| match task.key.as_ref().and_then(|key| barriers.get(key)) {
            None => false,
            Some(Barrier::Blocked) => true,
            Some(&Barrier::WithheldFrom(first)) => task.id > Some(first),
        };
        let waiting = tasks.extract_if(.., must_wait).filter_map(|task| task.id).collect_vec();
        queue::withhold(tx, &waiting).await?;

        let unblocked = barriers.iter().filter(|(_, barrier)| **barrier != Barrier::Blocked);
        let free_keys = unblocked.map(|(key, _)| key.as_str()).collect_vec();
        queue::release(tx, self.trigger.id, &free_keys).await?;
        Ok(!free_keys.is_empty())
    }
}
