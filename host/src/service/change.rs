//! Every change that an admin or a team asks for is one transaction, with its entries in the audit log.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Error, Result};
use crate::{
    db::{Conn, Purpose, catalogue},
    domain::{
        access::{
            grant::{Approval, Grants},
            token::{Role, Token},
        },
        id::TeamId,
        require,
    },
    host::Host,
    store,
    store::audit::Entry,
};

/// The actor of what a host does unasked. No token can have this name.
pub const HOST: &str = "(host)";

/// Someone whose token has been checked, and the host that they have reached.
#[derive(Clone)]
pub struct Caller {
    pub host: Arc<Host>,
    pub token: Token,
}

/// An open transaction, and who is asking for it.
pub struct Change<'a> {
    pub host: &'a Host,
    pub tx: Conn,
    pub actor: &'a str,
}

impl Caller {
    pub async fn change(&self) -> Result<Change<'_>> {
        Change::begin(&self.host, &self.token.name).await
    }

    pub fn is_admin(&self) -> bool {
        self.token.role == Role::Admin
    }

    /// Checks that the caller may give this approval.
    pub fn check(&self, approval: Approval) -> Result<()> {
        if approval.approve && !self.is_admin() {
            return Err(Error::Forbidden("only an admin may approve".into()));
        }
        Ok(())
    }
}

impl<'a> Change<'a> {
    pub async fn begin(host: &'a Host, actor: &'a str) -> Result<Self> {
        let tx = host.db.begin(Purpose::Bookkeeping).await?;
        Ok(Self { host, actor, tx })
    }

    /// Adds an entry to the audit log. Admins may read it, and so may the team if there is one.
    pub async fn note(
        &mut self,
        team: impl Into<Option<TeamId>>,
        action: &str,
        subject: impl ToString,
        detail: Value,
    ) -> Result<()> {
        let entry = Entry {
            id: 0,
            at: self.host.db.clock().now(),
            actor: self.actor.to_owned(),
            action: action.to_owned(),
            subject: subject.to_string(),
            detail,
        };
        Ok(store::audit::add(&mut self.tx, team.into(), entry).await?)
    }

    /// Commits, and makes every host look at its triggers again.
    pub async fn commit(mut self) -> Result<()> {
        self.tx.wake_hosts().await?;
        self.tx.commit().await?;
        self.host.signals.changed();
        Ok(())
    }

    /// Stores a team's grants, once it is locked. If anything is taken away, no run that started before
    /// can commit.
    pub async fn set_grants(&mut self, id: TeamId, team: &str, grants: &Grants) -> Result<()> {
        let tx = &mut self.tx;
        let before = store::team::grants(tx, id).await?;
        if before == *grants {
            return Ok(());
        }
        for table in grants.tables.keys() {
            require!(
                !catalogue::is_reserved(tx.engine(), table),
                "`{table}` is the host's or the database's own, and cannot be granted"
            );
        }
        store::team::set_grants(tx, id, grants).await?;
        for plugin in store::plugin::list(tx, id).await? {
            store::plugin::touch(tx, plugin.id).await?;
            if !grants.includes(&before) {
                store::lease::revoke(tx, plugin.id, self.host.db.clock().now()).await?;
            }
        }
        self.note(id, "team.grant", team, json!({"before": before, "after": grants})).await
    }
}
