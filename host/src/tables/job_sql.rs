//! A job's statement. An admin has written it, so it is sent as it is, apart from its parameters.

use chrono::NaiveDate;
use itertools::Itertools;
use sea_query::Expr;
use sqlparser::{
    ast::Ident,
    tokenizer::{Location, Token, TokenWithSpan},
};

use super::{
    Schema, query,
    schema::{bind::find_table, column::Column},
};
use crate::{
    db,
    db::{
        Conn, Engine, Row, Statement, sql,
        user_sql::{Words, place},
    },
    domain::{
        Invalid,
        data::{
            time_format::TimeFormat,
            value::{Kind, Value},
        },
        invalid, require,
        time::Timestamp,
        trigger::{Source, job::Job},
    },
};

/// The statements that report how many rows they have changed.
const CHANGING_ROWS: Words = Words("delete, insert, merge, replace, update");
/// The statements that would end the job's transaction, or change its connection for those who use it next.
const ABOUT_THE_SESSION: Words = Words(
    "abort, attach, begin, commit, copy, deallocate, declare, detach, discard, end, listen, load, lock, prepare,
     release, reset, rollback, savepoint, set, start, unlock, use, xa",
);

pub struct JobSql {
    pieces: Vec<Piece>,
    /// The statement's words outside any brackets, in lower case.
    words: Vec<String>,
}

enum Piece {
    Sql(String),
    Parameter(Parameter),
}

#[derive(Clone, Copy, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
enum Parameter {
    ScheduledAt,
    Date,
    Key,
    Payload,
}

/// What a task gives the parameters.
#[derive(Default)]
pub struct JobValues<'a> {
    pub scheduled_at: Timestamp,
    pub date: NaiveDate,
    pub key: Option<&'a str>,
    pub payload: Option<&'a str>,
}

impl JobSql {
    pub fn parse(engine: &Engine, sql: &str) -> Result<Self, Invalid> {
        let tokens = engine.user_sql.tokens(sql)?;
        let mut pieces = Vec::new();
        let mut words = Vec::new();
        let mut start = tokens[0].span.start;
        let mut depth = 0;
        let mut in_subscript = false;
        for (index, TokenWithSpan { token, span }) in tokens.iter().enumerate() {
            match token {
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                Token::LBracket | Token::RBracket => in_subscript = *token == Token::LBracket,
                Token::Word(word) if depth == 0 && word.quote_style.is_none() => words.push(word.value.to_lowercase()),
                Token::Word(word) if word.quote_style == Some('"') => {
                    let Some(quote) = engine.user_sql.strict_quote else { continue };
                    let name = Ident::with_quote(quote, &word.value);
                    pieces.push(Piece::Sql(format!("{}{name}", between(sql, start, span.start))));
                    start = span.end;
                }
                Token::StringConcat if !engine.user_sql.operators.has("||") => {
                    let refusal = invalid!("`||` may mean either `OR` or `concat()` on {}: write that", engine.name);
                    return Err(refusal.within(place(span.start)));
                }
                Token::Placeholder(written) => return Err(no_such_parameter(written, span.start)),
                Token::Colon => {
                    let Some(name) = tokens.get(index + 1).filter(|next| next.span.start == span.end) else { continue };
                    match name.to_string().parse() {
                        Ok(parameter) => {
                            pieces.extend([Piece::Sql(between(sql, start, span.start)), Piece::Parameter(parameter)]);
                            start = name.span.end;
                        }
                        // A colon also separates the ends of an array's slice.
                        Err(_) if in_subscript => {}
                        Err(_) => return Err(no_such_parameter(&format!(":{name}"), span.start)),
                    }
                }
                _ => {}
            }
        }
        pieces.push(Piece::Sql(between(sql, start, tokens[tokens.len() - 1].span.end)));
        Ok(Self { pieces, words })
    }

    /// Checks that the statement suits its job's options, and has the database prepare it.
    pub async fn check(&self, conn: &mut Conn, job: &Job, source: &Source) -> super::Result<()> {
        self.check_parameters(source)?;
        let verb = self.verb().to_uppercase();
        let words = self.words.iter().map(String::as_str).collect_vec();
        require!(!ABOUT_THE_SESSION.has(&verb), "a job cannot be `{verb}`, which is about its connection");
        require!(
            job.no_transaction || !(conn.engine().user_sql.needs_no_transaction)(&words),
            "on {} this `{verb}` cannot run in a transaction, or may commit by itself: with `--no-transaction` it \
             runs without one, and may then repeat",
            conn.engine().name
        );
        require!(
            !job.no_transaction || conn.db().backend().has_own_sessions(),
            "`--no-transaction` needs a connection of its own, which a pooler does not give"
        );
        require!(
            !job.until_done || self.changes_rows(),
            "`--until-done` needs an INSERT, UPDATE or DELETE, since it stops when that finds no row"
        );
        let example = JobValues { scheduled_at: conn.db().clock().now(), ..JobValues::default() };
        let zone = conn.catalogue().default_zone().map(TimeFormat::Local);
        let statement = self.statement(conn, zone, &example);
        prepare(conn, statement, "the database refuses the statement").await
    }

    fn check_parameters(&self, source: &Source) -> Result<(), Invalid> {
        let is_timer = *source == Source::Timer;
        for piece in &self.pieces {
            match piece {
                Piece::Parameter(Parameter::Key) => {
                    require!(is_timer || source.deadline().is_some(), "only a timer or a deadline has a `:key`");
                }
                Piece::Parameter(Parameter::Payload) => {
                    require!(is_timer || source.is_ordered(), "only a timer or a queue has a `:payload`");
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Runs the statement in the application's zone. Returns its number of rows, if it is of a kind that has one.
    pub async fn run(&self, conn: &mut Conn, schema: &Schema, values: &JobValues<'_>) -> db::Result<Option<u64>> {
        let statement = self.in_column_zone(conn, schema, values).await?;
        if conn.engine().user_sql.reporting_in_rows.has(self.verb()) {
            return check_report(conn, statement).await.map(|()| None);
        }
        match conn.count(statement).await {
            Ok(counts) if self.changes_rows() => Ok(Some(counts.changed)),
            Ok(counts) => Ok((self.verb() == "select").then_some(counts.returned)),
            // No grant limits what an admin's statement may tell.
            Err(db::Error::Raised(message)) => Err(db::Error::Other(message)),
            Err(error) => Err(error),
        }
    }

    /// The database's plan, for a statement that has one.
    pub async fn explain(&self, conn: &mut Conn, schema: &Schema, values: &JobValues<'_>) -> db::Result<Vec<String>> {
        if !self.changes_rows() && self.verb() != "select" {
            return Ok(Vec::new());
        }
        let statement = self.in_column_zone(conn, schema, values).await?;
        query::explain(conn, statement).await
    }

    /// The word that says what the statement does, which follows any `WITH`.
    fn verb(&self) -> &str {
        let mut words = self.words.iter().map(String::as_str);
        match words.next() {
            Some("with") => words.find(|word| *word == "select" || CHANGING_ROWS.has(word)).unwrap_or("select"),
            first => first.unwrap_or("select"),
        }
    }

    fn changes_rows(&self) -> bool {
        CHANGING_ROWS.has(self.verb())
    }

    /// Gives the session the zone in which the application writes its times, so that those compare rightly.
    async fn in_column_zone(&self, conn: &mut Conn, schema: &Schema, values: &JobValues<'_>) -> db::Result<Statement> {
        if let Some(zone) = &schema.column_zone {
            conn.use_zone(zone, values.scheduled_at).await?;
        }
        Ok(self.statement(conn, schema.column_zone.clone().map(TimeFormat::Local), values))
    }

    fn statement(&self, conn: &Conn, format: Option<TimeFormat>, values: &JobValues<'_>) -> Statement {
        let syntax = conn.syntax();
        let typed = |kind: Kind, value: Value| {
            let codec = Column::plain(conn.catalogue(), kind, format.clone()).codec;
            codec.stored(codec.constant(value))
        };
        let piece = |piece: &Piece| match piece {
            Piece::Sql(sql) => syntax.verbatim(sql),
            Piece::Parameter(Parameter::ScheduledAt) => typed(Kind::Instant, Value::Instant(values.scheduled_at)),
            Piece::Parameter(Parameter::Date) => typed(Kind::Date, Value::Date(values.date)),
            Piece::Parameter(Parameter::Payload) => {
                typed(Kind::Json, values.payload.map_or(Value::Null, |json| Value::Json(json.to_owned())))
            }
            // A literal takes the type of whatever it is compared with, as a parameter would not.
            Piece::Parameter(Parameter::Key) => match values.key {
                Some(key) if !key.contains('\0') => syntax.verbatim(&(conn.engine().user_sql.literal)(key)),
                _ => Expr::null(),
            },
        };
        sql!("{statement}", statement = syntax.sequence(self.pieces.iter().map(piece).collect())).on_application()
    }
}

/// Checks the condition of a deadline on a table. Returns it without the comments at its ends, which would swallow
/// what follows it in a statement.
pub async fn check_condition(conn: &mut Conn, table: &str, sql: &str) -> super::Result<String> {
    let pieces = JobSql::parse(conn.engine(), sql).map_err(|error| error.within("`where`"))?.pieces;
    let text = |piece| match piece {
        Piece::Sql(sql) => Ok(sql),
        Piece::Parameter(_) => Err(invalid!("`where` takes no parameters")),
    };
    let condition: String = pieces.into_iter().map(text).try_collect()?;
    let table = find_table(conn, table).await?.name.sql(conn.syntax());
    let select =
        sql!("SELECT 1 FROM {table} AS t WHERE ({condition})", table, condition = conn.syntax().verbatim(&condition));
    prepare(conn, select, "`where`: the database refuses it").await?;
    Ok(condition)
}

/// Runs a statement that reports its errors as rows, and fails with the first.
async fn check_report(conn: &mut Conn, statement: Statement) -> db::Result<()> {
    let message = |row: &mut Row| Ok(row.rest().tail(2).map(|value| value.to_string()).collect_tuple());
    let messages = conn.all(statement, message).await?;
    match messages.into_iter().flatten().find(|(kind, _)| kind.eq_ignore_ascii_case("error")) {
        Some((_, text)) => Err(db::Error::Other(text)),
        None => Ok(()),
    }
}

/// Has the database check a statement. Its refusal follows these words.
async fn prepare(conn: &mut Conn, statement: Statement, words: &str) -> super::Result<()> {
    match conn.prepare(statement).await {
        Err(error) if !error.is_transient() => Err(invalid!("{words}: {error}").into()),
        prepared => Ok(prepared?),
    }
}

fn no_such_parameter(written: &str, at: Location) -> Invalid {
    invalid!("`{written}` is no parameter: a job has :scheduled_at, :date, :key and :payload").within(place(at))
}

/// The text from one place to another. Lines and columns count from 1, and columns count characters.
fn between(sql: &str, start: Location, end: Location) -> String {
    let offset = |at: Location| {
        let line_start: usize = sql.split_inclusive('\n').take(at.line as usize - 1).map(str::len).sum();
        line_start + sql[line_start..].chars().take(at.column as usize - 1).map(char::len_utf8).sum::<usize>()
    };
    sql.get(offset(start)..offset(end)).unwrap_or_default().to_owned()
}
