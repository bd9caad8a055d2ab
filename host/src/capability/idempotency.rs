//! The `idempotency` import.

use super::{Answer, Capabilities, Fault, Session};
use crate::{
    bindings::wit::idempotency,
    domain::{event::check_key, operation::check_rows, time::Period},
    store,
};

impl idempotency::Host for Capabilities {
    async fn claim(&mut self, keys: Vec<String>, keep_for: Option<u64>) -> Answer<Vec<bool>> {
        let session = self.session()?;
        let result = session.claim(&keys, keep_for).await;
        session.answer(result)
    }
}

impl Session {
    async fn claim(&mut self, keys: &[String], keep_for: Option<u64>) -> Result<Vec<bool>, Fault> {
        check_rows(keys.len())?;
        keys.iter().try_for_each(|key| check_key(key))?;
        let (plugin, now) = (self.reach.plugin, self.now());
        let expires_at = keep_for.map(Period::from_micros).transpose()?.map(|period| now + period.delta());
        Ok(store::idempotency::claim(self.writer().await?, plugin, keys, expires_at, now).await?)
    }
}
