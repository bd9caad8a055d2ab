//! Checks a query against its manifest, and writes it anew as a [`Template`].
//!
//! Nothing that the author wrote is sent on. Each kind of node that is allowed has code here that writes it, and any
//! other is refused. Names are looked up here too: tables and columns become holes, and aliases are made up afresh.
//! So the database never looks up a name of the author's, and can find no column that is not declared.

mod call;
mod expression;
mod from;
mod lock;
mod names;
mod operator;
mod parse;
mod select;
mod zones;

use std::fmt::Display;

use itertools::Itertools;
use sqlparser::{
    ast::Spanned,
    tokenizer::{Location, Span},
};

use self::names::{Cte, Scope};
use super::template::{Output, Template};
use crate::{
    db::{Engine, Syntax, user_sql, user_sql::UserSql},
    domain::{
        Invalid, excerpt, invalid,
        plugin::{
            manifest::Manifest,
            query::{Query, ResultColumn},
        },
        require,
    },
};

/// A chain such as `1 + 1 + …` is as deep a tree as it is long. Only the part of the stack that is used takes memory.
const STACK_BYTES: usize = 128 << 20;

type Result<T = String> = std::result::Result<T, Invalid>;

struct Checker<'a> {
    engine: &'a Engine,
    sql: &'static UserSql,
    syntax: &'static dyn Syntax,
    manifest: &'a Manifest,
    query: &'a Query,
    template: Template,
    /// The `SELECT`s that enclose the present place, the innermost last.
    scopes: Vec<Scope<'a>>,
    ctes: Vec<Cte>,
    /// How many aliases and columns have been named so far.
    names: usize,
    used_parameters: Vec<usize>,
    /// The present place is an operand of something like `AT TIME ZONE`.
    is_in_conversion: bool,
    /// The place of the last name that was met, for a node that does not know its own.
    last_place: Location,
}

pub fn check(engine: &Engine, manifest: &Manifest, query: &Query) -> Result<Template> {
    let checker = Checker {
        engine,
        sql: engine.user_sql,
        syntax: engine.syntax,
        manifest,
        query,
        template: Template::default(),
        scopes: Vec::new(),
        ctes: Vec::new(),
        names: 0,
        used_parameters: Vec::new(),
        is_in_conversion: false,
        last_place: Location::new(1, 1),
    };
    stacker::grow(STACK_BYTES, || checker.run())
}

impl Checker<'_> {
    fn run(mut self) -> Result<Template> {
        let tree = parse::parse(self.sql, &self.query.sql)?;
        let rows = self.outermost(&tree)?;
        for (index, parameter) in self.query.parameters.iter().enumerate() {
            require!(self.used_parameters.contains(&index), "it does not use its parameter `:{}`", parameter.name);
        }
        let results = self.query.results.iter().map(|result| find_result(result, &rows.outputs)).try_collect()?;
        let template = Template { text: rows.sql, results, ..self.template };

        if self.manifest.deadlines().any(|deadline| deadline.table == self.query.name) {
            require!(
                !template.takes_arguments() && !template.locks,
                "a deadline watches it, so it can have no parameter, lock or present time: its time column says when"
            );
        }
        Ok(template)
    }

    fn refusal(&self, span: Span, reason: impl Display) -> Invalid {
        let at = if span.start.line == 0 { self.last_place } else { span.start };
        invalid!("{reason}").within(user_sql::place(at))
    }

    /// The refusal of a kind of node that is not on the allow-list.
    fn unlisted(&self, node: &(impl Spanned + Display)) -> Invalid {
        self.not_allowed(node.span(), format_args!("`{}`", excerpt(&node.to_string(), 80)))
    }

    fn not_allowed(&self, span: Span, what: impl Display) -> Invalid {
        self.refusal(span, format_args!("{what} is not allowed in a query on {}", self.engine.name))
    }

    /// Writes each of some nodes, with commas between them.
    fn list<T>(&mut self, nodes: &[T], write: impl Fn(&mut Self, &T) -> Result) -> Result {
        nodes.iter().map(|node| write(self, node)).process_results(|mut parts| parts.join(", "))
    }
}

/// The column that has a result's name, in any case.
fn find_result(result: &ResultColumn, outputs: &[Output]) -> Result<Output> {
    let name = &result.name;
    let has_name = |output: &&Output| output.name.as_ref().is_some_and(|own| own.to_lowercase() == name.to_lowercase());
    match outputs.iter().filter(has_name).at_most_one() {
        Ok(Some(output)) => Ok(output.clone()),
        Ok(None) => Err(invalid!("it selects nothing named `{name}`, which is among its results: add `AS {name}`")),
        Err(_) => Err(invalid!("it selects more than one column named `{name}`")),
    }
}

/// Some words with a space before them, if the condition holds.
fn when(condition: bool, words: &str) -> String {
    if condition { format!(" {words}") } else { String::new() }
}
