//! The `idempotency` import.

use super::{Answer, Capabilities};
use crate::{
    bindings::wit::idempotency,
    domain::{invalid, task::event::check_key, time::Period},
    store,
    store::idempotency::Scope,
};

impl idempotency::Host for Capabilities {
    async fn claim(&mut self, keys: Vec<String>, keep_for: Option<u64>) -> Answer<Vec<bool>> {
        answer!(self, |session| {
            session.limits().check_rows(keys.len())?;
            keys.iter().try_for_each(|key| check_key(key))?;
            session.take_state_quota(keys.iter().map(String::len)).await?;
            let scope = Scope::Plugin(session.tx.plugin.id);
            let now = session.now();
            let keep_for = keep_for.map(Period::from_micros).transpose()?;
            let expires_at = keep_for.map(|period| now + period.delta());
            let claims: Vec<_> = keys.iter().map(|key| (key.as_str(), None)).collect();
            let conn = session.conn_for_write().await?;
            Ok(store::idempotency::claim(conn, scope, &claims, expires_at, now).await?)
        })
    }

    async fn task_key(&mut self, task: u32) -> Answer<String> {
        answer!(self, |session| {
            let given = &session.tx.run.tasks[session.given.clone()];
            let task = given.get(task as usize).ok_or_else(|| invalid!("the call has no task {task}"))?;
            let prefix = session.dry_run.as_ref().map_or("", |dry_run| dry_run.key_prefix);
            let key = session.tx.plugin.deployment.idempotency_key(&session.tx.run.trigger, task);
            Ok(format!("{prefix}{key}"))
        })
    }
}
