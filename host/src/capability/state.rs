//! The `state` import.

use super::{Answer, Capabilities};
use crate::{
    bindings::wit::state,
    domain::{Invalid, data::operation::Swap, require, task::event::check_key},
    store,
    store::checkpoint::Place,
};

const MAX_KEYS: usize = 1000;
const MAX_VALUE_BYTES: usize = 64 * 1024;

impl state::Host for Capabilities {
    async fn get(&mut self, keys: Vec<String>) -> Answer<Vec<Option<String>>> {
        answer!(self, |session| {
            check_keys(keys.iter())?;
            let plugin = session.tx.plugin.id;
            let mut spare = None;
            let conn = session.tx.reader(&mut spare).await?;
            Ok(store::state::get(conn, plugin, &keys).await?)
        })
    }

    async fn compare_and_swap(&mut self, swaps: Vec<state::Swap>) -> Answer<Vec<bool>> {
        answer!(self, |session| {
            check_keys(swaps.iter().map(|swap| &swap.key))?;
            swaps.iter().filter_map(|swap| swap.new.as_deref()).try_for_each(check_value)?;
            // An entry that does not grow can always be changed, so that a team can make room.
            session.take_state_quota(swaps.iter().filter_map(length_if_growing)).await?;
            let swaps =
                swaps.into_iter().map(|state::Swap { key, expected, new }| Swap { key, expected, new }).collect();
            let plugin = session.tx.plugin.id;
            let conn = session.conn_for_write().await?;
            Ok(store::state::swap(conn, plugin, swaps).await?)
        })
    }

    async fn checkpoint(&mut self, cursor: String) -> Answer<()> {
        let log = self.report.log.clone();
        let answer = answer!(self, |session| {
            check_value(&cursor)?;
            session.checkpoint(&cursor, &log).await
        });
        if let Ok(Ok(())) = answer {
            self.report.commit();
        }
        answer
    }

    async fn cursor(&mut self) -> Answer<Option<String>> {
        answer!(self, |session| {
            // A task that has made a checkpoint never shares a run again.
            let [task] = &session.tx.run.tasks[..] else { return Ok(None) };
            let Some(place) = Place::of(&session.tx.run.trigger, task) else { return Ok(None) };
            let mut spare = None;
            let conn = session.tx.reader(&mut spare).await?;
            Ok(store::checkpoint::read(conn, place).await?)
        })
    }
}

/// The length of the key and the new value together, if the swap adds the entry or makes it longer.
fn length_if_growing(swap: &state::Swap) -> Option<usize> {
    let new = swap.new.as_ref()?;
    let is_growing = swap.expected.as_ref().is_none_or(|old| new.len() > old.len());
    is_growing.then_some(swap.key.len() + new.len())
}

fn check_keys<'a>(mut keys: impl ExactSizeIterator<Item = &'a String>) -> Result<(), Invalid> {
    require!(keys.len() <= MAX_KEYS, "one call on the state may have {MAX_KEYS} keys");
    keys.try_for_each(|key| check_key(key))
}

fn check_value(value: &str) -> Result<(), Invalid> {
    require!(
        value.len() <= MAX_VALUE_BYTES,
        "a value or cursor may be {MAX_VALUE_BYTES} bytes long, not {}",
        value.len()
    );
    require!(!value.contains('\0'), "a value or cursor cannot contain NUL");
    Ok(())
}
