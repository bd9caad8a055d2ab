//! The keys of a call's rows.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    Result,
    schema::{Table, column::Column},
};
use crate::{
    db,
    domain::{
        data::{
            operation::{Columns, Series},
            value::Value,
        },
        invalid,
        plugin::manifest::check_distinct,
        require,
    },
};

pub fn row_count(rows: &[Series]) -> Result<usize> {
    check_distinct("column", rows.iter().map(|series| &series.column))?;
    let count = rows.first().ok_or_else(|| invalid!("rows need a column"))?.values.len();
    require!(rows.iter().all(|series| series.values.len() == count), "the columns of a call must have one length");
    Ok(count)
}

pub struct Key<'a> {
    pub columns: Vec<&'a Column>,
    pub values: Vec<&'a [Value]>,
    /// For each row, text that is equal where the keys are.
    pub texts: Vec<String>,
}

impl<'a> Key<'a> {
    pub fn of(table: &'a Table, rows: &'a [Series]) -> Result<Self> {
        row_count(rows)?;
        Self::in_columns(table.key()?, rows)
    }

    /// The key that these columns form.
    pub fn in_columns(columns: Vec<&'a Column>, rows: &'a [Series]) -> Result<Self> {
        let values = columns.iter().map(|column| {
            let series = rows.iter().find(|series| series.column == column.live.name);
            let series =
                series.ok_or_else(|| invalid!("the rows lack `{}`, which is part of the key", column.label))?;
            require!(
                !series.values.contains(&Value::Null),
                "`{}` is part of the key, and cannot be null",
                column.label
            );
            Ok(series.values.as_slice())
        });
        let values: Vec<_> = values.collect::<Result<_>>()?;
        Ok(Self { texts: key_texts(&columns, &values)?, columns, values })
    }

    /// Groups the rows so that no group has a key twice, and each key's rows keep their order.
    pub fn rounds(&self) -> Vec<Vec<usize>> {
        let mut rounds: Vec<Vec<usize>> = Vec::new();
        let mut seen = HashMap::with_capacity(self.texts.len());
        for (row, text) in self.texts.iter().enumerate() {
            // A row's round is the number of earlier rows that have its key.
            let round = *seen.entry(text).and_modify(|round| *round += 1).or_insert(0);
            match rounds.get_mut(round) {
                Some(rows) => rows.push(row),
                None => rounds.push(vec![row]),
            }
        }
        rounds
    }

    /// The keys of the rows at these indexes.
    pub fn pick(&self, rows: &[usize]) -> Columns {
        self.values.iter().map(|values| rows.iter().map(|&row| values[row].clone()).collect()).collect()
    }

    /// Which of the rows `among` have the keys that a statement returned in its first columns.
    pub fn find(&self, returned: &Columns, among: &[usize]) -> Result<Vec<usize>> {
        let rows: HashMap<_, _> = among.iter().map(|&row| (&self.texts[row], row)).collect();
        let returned = returned.iter().take(self.columns.len()).map(Vec::as_slice).collect_vec();
        let texts = key_texts(&self.columns, &returned).ok();
        let found = texts.and_then(|texts| texts.iter().map(|text| rows.get(text).copied()).collect());
        let label = &self.columns[0].label;
        Ok(found.ok_or_else(|| db::Error::Other(format!("a key of `{label}` must be spelled as it is stored")))?)
    }
}

fn key_texts(columns: &[&Column], values: &[&[Value]]) -> Result<Vec<String>> {
    let text = |row: usize| {
        // No value contains NUL.
        let parts = columns.iter().zip(values).map(|(column, values)| column.fit(values[row].clone()));
        Ok(parts.process_results(|mut parts| parts.join("\0"))?)
    };
    (0..values[0].len()).map(text).collect()
}
