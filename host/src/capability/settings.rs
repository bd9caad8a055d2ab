//! The `settings` import.

use super::{Answer, Capabilities};
use crate::bindings::wit::settings;

impl settings::Host for Capabilities {
    async fn get(&mut self, name: String) -> Answer<Option<String>> {
        answer!(self, |session| {
            let value = session.tx.plugin.values.get(&name)?;
            Ok(value.map(str::to_owned))
        })
    }
}
