//! Converts the queries that a guest declares.

use super::wit::sql as wit;
use crate::domain::plugin::query::{Parameter, Query, ResultColumn};

impl From<wit::Declaration> for Query {
    fn from(wit::Declaration { name, sql, parameters, results }: wit::Declaration) -> Self {
        let parameter = |wit::Parameter { name, kind, is_list }| Parameter { name, kind: kind.into(), is_list };
        let result = |wit::ResultColumn { name, kind }| ResultColumn { name, kind: kind.into() };
        Self {
            name,
            sql,
            parameters: parameters.into_iter().map(parameter).collect(),
            results: results.into_iter().map(result).collect(),
        }
    }
}
