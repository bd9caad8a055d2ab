//! Tells whether the tables are still as they were bound.

use std::time::Duration;

use parking_lot::Mutex;
use sea_query::Expr;
use tokio::time::Instant;

use crate::db::{Conn, Result, Row, catalogue::Name, sql};

/// How long an unchanged outline may stand in for the fingerprint.
const TRUSTED: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Fingerprint {
    expression: Expr,
    /// What the expression gave when the schema was bound.
    bound: String,
    tables: Vec<Name>,
    /// The tables' [outline](crate::db::Catalogue::outline), and when it last went with the fingerprint.
    outline: Mutex<Option<(String, Instant)>>,
}

impl Fingerprint {
    pub async fn take(conn: &mut Conn, tables: Vec<Name>, functions: &[Name]) -> Result<Self> {
        let outline = conn.catalogue().outline(conn, &tables).await?;
        let expression = conn.catalogue().fingerprint(&tables, functions);
        let bound = evaluate(conn, &expression).await?;
        Ok(Self { expression, bound, tables, outline: Mutex::new(outline.map(|outline| (outline, Instant::now()))) })
    }

    pub async fn matches(&self, conn: &mut Conn) -> Result<bool> {
        Ok(evaluate(conn, &self.expression).await? == self.bound)
    }

    /// As [`Self::matches`], but a change of privileges or SQL triggers may show only after some seconds.
    pub async fn matches_in_outline(&self, conn: &mut Conn) -> Result<bool> {
        let Some((known, confirmed_at)) = self.outline.lock().clone() else { return self.matches(conn).await };
        let outline = conn.catalogue().outline(conn, &self.tables).await?;
        if outline.as_ref() == Some(&known) && confirmed_at.elapsed() < TRUSTED {
            return Ok(true);
        }
        let matches = self.matches(conn).await?;
        *self.outline.lock() = outline.filter(|_| matches).map(|outline| (outline, Instant::now()));
        Ok(matches)
    }

    /// The condition that it matches, for use in another statement. `None` where the outline is quicker.
    pub fn as_condition(&self) -> Option<Expr> {
        let condition = || sea_query::ExprTrait::eq(self.expression.clone(), self.bound.as_str());
        self.outline.lock().is_none().then(condition)
    }
}

async fn evaluate(conn: &mut Conn, expression: &Expr) -> Result<String> {
    conn.one(sql!("SELECT {expression}", expression = expression.clone()).point(), Row::take).await
}
