//! The `idempotency` import.

use super::{Answer, Capabilities};
use crate::{
    bindings::wit::idempotency,
    domain::{event::check_key, operation::check_rows, time::Period},
    store,
};

impl idempotency::Host for Capabilities {
    async fn claim(&mut self, keys: Vec<String>, keep_for: Option<u64>) -> Answer<Vec<bool>> {
        answer!(self, |session| {
            check_rows(keys.len())?;
            keys.iter().try_for_each(|key| check_key(key))?;
            let (plugin, now) = (session.reach.plugin, session.now());
            let expires_at = keep_for.map(Period::from_micros).transpose()?.map(|period| now + period.delta());
            Ok(store::idempotency::claim(session.writer().await?, plugin, &keys, expires_at, now).await?)
        })
    }
}
