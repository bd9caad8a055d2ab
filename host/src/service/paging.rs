//! Pages of lists.

use crate::{
    domain::{Invalid, require},
    protocol::page::ByName,
};

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;

/// Cuts a page out of a whole list. It sorts here, so that the order is the same whatever the database's collation.
pub fn by_name<T>(page: &ByName, mut items: Vec<T>, name: impl Fn(&T) -> &String) -> Result<Vec<T>, Invalid> {
    let limit = size(page.limit.or(Some(MAX_PAGE)))?;
    if let Some(after) = &page.after {
        items.retain(|item| name(item) > after);
    }
    items.sort_by(|a, b| name(a).cmp(name(b)));
    items.truncate(limit as usize);
    Ok(items)
}

/// Checks the `limit` of a request, and returns the size of its page.
pub fn size(limit: Option<u32>) -> Result<u32, Invalid> {
    let limit = limit.unwrap_or(DEFAULT_PAGE);
    require!((1..=MAX_PAGE).contains(&limit), "`limit` must be from 1 to {MAX_PAGE}");
    Ok(limit)
}
