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
            session.afford_state(keys.iter().map(String::len)).await?;
            let (plugin, now) = (session.tx.plugin.id, session.now());
            let expires_at = keep_for.map(Period::from_micros).transpose()?.map(|period| now + period.delta());
            let claims: Vec<_> = keys.iter().map(|key| (key.as_str(), None)).collect();
            Ok(store::idempotency::claim(session.writer().await?, Scope::Plugin(plugin), &claims, expires_at, now)
                .await?)
        })
    }

    async fn task_key(&mut self, task: u32) -> Answer<String> {
        answer!(self, |session| {
            let given = &session.tx.run.tasks[session.given.clone()];
            let task = given.get(task as usize).ok_or_else(|| invalid!("the call has no task {task}"))?;
            let prefix = session.dry_run.as_ref().map_or("", |dry_run| dry_run.key_prefix);
            Ok(prefix.to_owned() + &session.tx.plugin.deployment.idempotency_key(&session.tx.run.trigger, task))
        })
    }
}
