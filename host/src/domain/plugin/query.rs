//! A query that a plugin declares, and the checks that need no SQL parser.

use serde::{Deserialize, Serialize};

use super::manifest::check_distinct;
use crate::domain::{Invalid, data::value::Kind, excerpt, require};

/// The limit on a query's parameters, and on its results.
const MAX_FIELDS: usize = 100;
const MAX_NAME_BYTES: usize = 63;
const MAX_SQL_BYTES: usize = 32 * 1024;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Query {
    pub name: String,
    pub sql: String,
    pub parameters: Vec<Parameter>,
    pub results: Vec<ResultColumn>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
    /// The parameter is any number of values, for `IN`.
    pub is_list: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ResultColumn {
    pub name: String,
    pub kind: Kind,
}

impl Query {
    pub fn validate(&self) -> Result<(), Invalid> {
        self.check_sizes().map_err(|error| error.within(format_args!("query `{}`", excerpt(&self.name, 80))))
    }

    fn check_sizes(&self) -> Result<(), Invalid> {
        check_sql_size(&self.sql)?;
        require!(!self.results.is_empty(), "it declares no result");
        let most = self.parameters.len().max(self.results.len());
        require!(most <= MAX_FIELDS, "a query may have {MAX_FIELDS} parameters and as many results");

        let parameters = || self.parameters.iter().map(|parameter| &parameter.name);
        let results = || self.results.iter().map(|result| &result.name);
        for name in parameters().chain(results()).chain([&self.name]) {
            require!(
                (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\0'),
                "the name `{}` is not 1 to {MAX_NAME_BYTES} bytes without NUL",
                excerpt(name, 80)
            );
        }
        check_distinct("parameter", parameters())?;
        check_distinct("result", results())
    }
}

pub fn check_sql_size(sql: &str) -> Result<(), Invalid> {
    require!(sql.len() <= MAX_SQL_BYTES, "SQL may be {MAX_SQL_BYTES} bytes long, not {}", sql.len());
    Ok(())
}
