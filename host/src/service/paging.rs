//! Pages of lists.

use crate::domain::{Invalid, require};

const MAX_PAGE: u32 = 1000;

/// A page of a list that is sorted by name.
#[derive(Debug, Default, serde::Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ByName {
    /// The last name on the page before.
    after: Option<String>,
    #[param(default = 1000, minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

impl ByName {
    /// It sorts here, so that the order is the same whatever the database's collation.
    pub fn of<T>(&self, mut items: Vec<T>, name: impl Fn(&T) -> &String) -> Result<Vec<T>, Invalid> {
        items.retain(|item| Some(name(item)) > self.after.as_ref());
        items.sort_by(|a, b| name(a).cmp(name(b)));
        items.truncate(size(self.limit.or(Some(MAX_PAGE)))? as usize);
        Ok(items)
    }
}

pub fn size(limit: Option<u32>) -> Result<u32, Invalid> {
    let limit = limit.unwrap_or(100);
    require!((1..=MAX_PAGE).contains(&limit), "`limit` must be from 1 to {MAX_PAGE}");
    Ok(limit)
}
