//! What the host must know of a database to take SQL from its users: plugins' queries, and jobs' statements.

use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::IfLocked;
use crate::domain::{Invalid, invalid, plugin::query::check_sql_size, require};

pub struct UserSql {
    pub grammar: &'static (dyn sqlparser::dialect::Dialect + Sync),
    /// Names that differ only in case are different names, and one without quotes stands for its lower case.
    pub is_case_sensitive: bool,
    /// Times have types of their own, and so compare rightly however they were written.
    pub has_time_types: bool,
    /// `INTERVAL` can be no column's name, so any expression may follow it.
    pub reserves_interval: bool,
    /// The functions that a query may call. None has an effect, or reads anything but its arguments.
    pub functions: Words,
    /// What goes before a function's name, so that none of the application's can take its place.
    pub function_prefix: &'static str,
    /// What a query may call that is part of the grammar, and so takes no prefix.
    pub constructs: Words,
    /// The functions whose first argument is a unit, such as `MINUTE`.
    pub functions_of_unit: Words,
    /// The functions that take `'now'`, or no argument, for the present.
    pub functions_of_now: Words,
    /// The functions, operators and casts that give a time a zone, or take it away.
    pub zone_conversions: Words,
    /// Those that read a time's local date or hour.
    pub local_readings: Words,
    pub operators: Words,
    /// The types that a query may cast to, without their lengths.
    pub types: Words,
    /// What goes before a statement to get its plan.
    pub explain: &'static str,
    /// Text as a literal, whatever the session's settings.
    pub literal: fn(&str) -> String,
    /// The clause that locks rows, given ` OF` and some aliases, or nothing for all. `None` if there is no such clause.
    pub lock: fn(&str, IfLocked) -> Option<String>,
    /// Whether a statement cannot run in a transaction, or may commit by itself, given its words in lower case.
    pub needs_no_transaction: fn(&[&str]) -> bool,
    /// The statements that report their errors as rows: the kind of message and its text are the last two columns.
    pub reporting_in_rows: Words,
    /// The quote to put in the place of double ones, if those make a text of a name that no column has.
    pub strict_quote: Option<char>,
}

/// Words in lower case, with commas between them.
pub struct Words(pub &'static str);

impl Words {
    pub fn has(&self, word: &str) -> bool {
        !word.is_empty() && self.0.split(',').any(|listed| listed.trim().eq_ignore_ascii_case(word))
    }
}

impl UserSql {
    /// The tokens of one statement, without comments, spaces or a last semicolon.
    pub fn tokens(&self, sql: &str) -> Result<Vec<TokenWithSpan>, Invalid> {
        check_sql_size(sql)?;
        require!(!sql.contains('\0'), "SQL cannot contain NUL");
        let tokens = Tokenizer::new(self.grammar, sql).tokenize_with_location();
        let mut tokens = tokens.map_err(|error| invalid!("{}", error.message).within(place(error.location)))?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        while tokens.pop_if(|last| last.token == Token::SemiColon).is_some() {}

        require!(!tokens.is_empty(), "there is no SQL");
        match tokens.iter().find(|token| token.token == Token::SemiColon) {
            Some(end) => Err(invalid!("there may be only one statement").within(place(end.span.start))),
            None => Ok(tokens),
        }
    }
}

/// A place in a user's SQL, for messages.
pub fn place(at: sqlparser::tokenizer::Location) -> String {
    format!("line {}, column {}", at.line, at.column)
}
