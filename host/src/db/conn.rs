//! A connection or a transaction, on any database.
//!
//! Dropping one is always safe: a statement under way is cancelled in the database, and an open
//! transaction is rolled back before the connection serves anyone else.

use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{
    Catalogue, Constraint, Cut, Db, Engine, Error, Purpose, Result, Row, Statement, Syntax,
    backend::Connection,
    reply::{ASSURED_BYTES, Reply},
    sql, statement_log,
};
use crate::{
    config::Limits,
    domain::time::{Timestamp, zone::Zone},
};

/// About how many copies of its values a statement makes while it is under way.
pub const COPIES: usize = 3;

pub struct Conn {
    db: Db,
    /// The driver's connection is gone only while this is being dropped.
    connection: Option<Box<dyn Connection>>,
    /// When the transaction began, while one is open.
    began: Option<Instant>,
    /// A statement has been sent, and its answer has not been read to the end.
    is_busy: bool,
    /// A statement failed or was abandoned. A database would answer `COMMIT` by rolling back, or by
    /// committing the rest, and would report no error.
    has_failed: bool,
}

/// The first rows of a result.
pub struct Page<T> {
    pub rows: Vec<T>,
    pub cut: Option<Cut>,
    /// How many rows the statement changed.
    pub affected: u64,
}

/// What a statement whose rows were not read has done.
pub struct Counts {
    pub changed: u64,
    pub returned: u64,
}

impl Conn {
    /// Connects for reading, or begins a transaction that has this purpose.
    pub(super) async fn open(db: &Db, purpose: Option<Purpose>) -> Result<Self> {
        let mut connection = db.backend().connect(purpose).await?;
        let begin = purpose.map(|purpose| connection.begin_command(purpose));
        let mut conn =
            Self { db: db.clone(), connection: Some(connection), began: None, is_busy: false, has_failed: false };
        if let Some(begin) = begin {
            conn.began = Some(Instant::now());
            conn.script(&begin).await?;
        }
        Ok(conn)
    }

    pub fn db(&self) -> &Db {
        &self.db
    }

    pub fn engine(&self) -> &Engine {
        self.db.engine()
    }

    pub fn syntax(&self) -> &'static dyn Syntax {
        self.engine().syntax
    }

    pub fn catalogue(&self) -> &'static dyn Catalogue {
        self.engine().catalogue
    }

    pub fn limits(&self) -> Limits {
        *self.db.limits()
    }

    /// Runs a statement, and returns how many rows it changed.
    pub async fn execute(&mut self, statement: impl Into<Statement>) -> Result<u64> {
        Ok(self.send(statement.into(), Reply::whole()).await?.affected)
    }

    /// Runs a statement that may return any number of rows, of any types.
    pub async fn count(&mut self, statement: Statement) -> Result<Counts> {
        let reply = self.send(statement, Reply::counting()).await?;
        Ok(Counts { changed: reply.affected, returned: reply.skipped.unwrap_or_default() })
    }

    /// Has the database check a statement without running it.
    pub async fn prepare(&mut self, statement: impl Into<Statement>) -> Result<()> {
        let query = self.syntax().render(statement.into());
        self.exchange(Call::Prepare(query)).await.map(drop)
    }

    pub async fn all<T>(
        &mut self,
        statement: impl Into<Statement>,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let reply = self.send(statement.into(), Reply::whole()).await?;
        reply.rows.into_iter().map(|mut row| read(&mut row)).collect()
    }

    /// Reads rows until they are more than `bytes` long, or the runs' memory is used up.
    pub async fn page<T>(
        &mut self,
        statement: impl Into<Statement>,
        bytes: usize,
        mut read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Page<T>> {
        let reply = Reply::up_to(bytes, self.db.memory().share());
        let Reply { rows, cut, affected, .. } = self.send(statement.into(), reply).await?;
        let rows = rows.into_iter().map(|mut row| read(&mut row)).collect::<Result<_>>()?;
        Ok(Page { rows, cut, affected })
    }

    pub async fn optional<T>(
        &mut self,
        statement: impl Into<Statement>,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.all(statement, read).await?.pop())
    }

    pub async fn one<T>(
        &mut self,
        statement: impl Into<Statement>,
        read: impl FnMut(&mut Row) -> Result<T>,
    ) -> Result<T> {
        self.optional(statement, read).await?.ok_or_else(|| Error::Other("a row is missing".into()))
    }

    /// Runs SQL that has no parameters, and may be several statements.
    pub async fn script(&mut self, text: &str) -> Result<()> {
        self.exchange(Call::Command(text)).await.map(drop)
    }

    /// Checks the constraints that would otherwise wait for the commit.
    pub async fn check_deferred(&mut self) -> Result<()> {
        self.exchange(Call::CheckDeferred).await.map(drop)
    }

    /// The database's clock.
    pub async fn now(&mut self) -> Result<Timestamp> {
        self.one(sql!("SELECT {database_now}"), Row::take).await
    }

    /// Gives the next statements of a run's transaction a time limit of their own, or else the usual one.
    pub async fn limit_statements(&mut self, limit: Option<Duration>) -> Result<()> {
        let Some(began) = self.began else { return Ok(()) };
        let usual = self.db.transaction_time();
        let each = limit.unwrap_or(usual);
        let whole = began.elapsed() + limit.unwrap_or_default() + usual;
        match self.connection().limit_command(each, whole) {
            Some(command) => self.script(&command).await,
            None => Ok(()),
        }
    }

    /// Gives the rest of the transaction this zone, or else its offset at this time.
    pub async fn use_zone(&mut self, zone: &Zone, at: Timestamp) -> Result<()> {
        match self.connection().zone_command(zone, at) {
            Some(command) => self.script(&command).await,
            None => Ok(()),
        }
    }

    /// Makes the other hosts look at the database once this transaction commits.
    pub async fn wake_hosts(&mut self) -> Result<()> {
        if let Some(statement) = self.syntax().wake_hosts() {
            self.execute(statement).await?;
        }
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        if self.has_failed {
            return Err(Error::Other("a transaction cannot commit after one of its statements failed".into()));
        }
        self.exchange(Call::Commit).await?;
        self.began = None;
        Ok(())
    }

    /// Unlike a drop, this waits until the transaction's locks are free, or its statement has been told to stop.
    pub async fn rollback(mut self) {
        if let Some(connection) = self.connection.take() {
            connection.abandon(self.is_busy).await;
        }
    }

    fn connection(&mut self) -> &mut (dyn Connection + 'static) {
        self.connection.as_deref_mut().expect("it is not being dropped")
    }

    /// Runs a statement whose refusal is an answer. It is for a database where that fails only the statement.
    pub(super) async fn probe(&mut self, statement: Statement) -> Result<Reply> {
        let had_failed = self.has_failed;
        let answer = self.send(statement, Reply::whole()).await;
        if !answer.as_ref().is_err_and(Error::is_transient) {
            self.has_failed = had_failed;
        }
        answer
    }

    /// Runs an insert that may meet a duplicate key, where that fails only the statement. `None` if it has.
    pub(super) async fn send_unless_duplicate(&mut self, insert: Statement) -> Result<Option<Reply>> {
        match self.probe(insert).await {
            Err(Error::Constraint(Constraint::Unique, _)) => Ok(None),
            Err(error) => {
                self.has_failed = true;
                Err(error)
            }
            Ok(reply) => Ok(Some(reply)),
        }
    }

    pub(super) async fn send(&mut self, statement: Statement, reply: Reply) -> Result<Reply> {
        if !statement_log::is_recording() {
            return self.send_query(self.syntax().render(statement), reply).await;
        }
        let shown = self.syntax().show(statement.clone());
        let query = self.syntax().render(statement);
        let is_shown = query.target != sql::Target::Host;
        let began = Instant::now();
        let sent = self.send_query(query, reply).await;
        if is_shown {
            statement_log::add(&shown, began.elapsed(), sent.as_ref().ok().map(Reply::count));
        }
        sent
    }

    async fn send_query(&mut self, query: sql::Query, reply: Reply) -> Result<Reply> {
        tracing::trace!(sql = query.text);

        let mut memory = self.db.memory().share();
        if query.target == sql::Target::Application {
            memory.add(query.bytes() * COPIES);
        }
        if memory.is_too_much(ASSURED_BYTES * COPIES) {
            return Err(Error::MemoryExhausted);
        }
        let reply = self.exchange(Call::Send(query, reply)).await?;
        self.is_busy = reply.cut.is_some();
        Ok(reply)
    }

    /// Makes one call on the database. Until its answer has come, the call counts as abandoned.
    async fn exchange(&mut self, call: Call<'_>) -> Result<Reply> {
        self.db.statements().inc();
        let had_failed = self.has_failed;
        self.has_failed = true;
        self.is_busy = true;

        let connection = self.connection.as_deref_mut().expect("it is not being dropped");
        let Ok(answer) = timeout(connection.answer_time(), call.make(connection)).await else {
            connection.distrust();
            return Err(connection.timed_out());
        };
        if let Err(Error::Unavailable(_)) = answer {
            connection.distrust();
        } else {
            self.is_busy = false;
            self.has_failed = had_failed || answer.is_err();
        }
        answer
    }
}

/// One round trip to the database.
enum Call<'a> {
    Command(&'a str),
    Send(sql::Query, Reply),
    Prepare(sql::Query),
    CheckDeferred,
    Commit,
}

impl Call<'_> {
    async fn make(self, connection: &mut dyn Connection) -> Result<Reply> {
        match self {
            Self::Send(query, reply) => return connection.send(query, reply).await,
            Self::Command(text) => connection.command(text).await?,
            Self::Prepare(query) => connection.prepare(query).await?,
            Self::CheckDeferred => connection.check_deferred().await?,
            Self::Commit => connection.commit().await?,
        }
        Ok(Reply::whole())
    }
}

impl Drop for Conn {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take()
            && (self.is_busy || self.began.is_some())
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(connection.abandon(self.is_busy));
        }
    }
}
