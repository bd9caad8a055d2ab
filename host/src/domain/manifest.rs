//! What a plugin declares, and the checks that need no database.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Invalid, require, time::Period, trigger::Declaration, value::Kind};

const MAX_TRIGGERS: usize = 1000;
const MAX_TABLES: usize = 100;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub name: String,
    pub tables: Vec<Table>,
    pub functions: Vec<Function>,
    pub triggers: Vec<Declaration>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    pub time_limit: Period,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Table {
    pub name: String,
    pub key: Vec<String>,
    pub columns: Vec<Column>,
    pub delete: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub access: Vec<Access>,
    /// What the plugin takes its values for.
    pub kind: Option<Kind>,
    pub machine: Option<Machine>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, utoipa::ToSchema,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Access {
    Read,
    Insert,
    Update,
    /// Of whole rows.
    Delete,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Machine {
    pub initial: Vec<String>,
    pub edges: Vec<(String, String)>,
}

impl Manifest {
    pub fn validate(&self) -> Result<(), Invalid> {
        check_name(&self.name).map_err(|error| error.within("the plugin's name"))?;
        require!(!self.triggers.is_empty(), "the manifest declares no trigger");
        require!(self.triggers.len() <= MAX_TRIGGERS, "a plugin may declare {MAX_TRIGGERS} triggers");
        require!(self.tables.len() <= MAX_TABLES, "a plugin may declare {MAX_TABLES} tables");
        check_distinct("table", self.tables.iter().map(|table| &table.name))?;
        check_distinct("trigger", self.triggers.iter().map(|trigger| &trigger.name))?;
        require!(self.functions.len() <= MAX_TABLES, "a plugin may declare {MAX_TABLES} functions");
        check_distinct("function", self.functions.iter().map(|function| &function.name))?;
        for Function { name, time_limit } in &self.functions {
            require!(!name.contains('\0'), "a name cannot contain NUL");
            require!(
                (Period::millis(1)..=Period::seconds(3600)).contains(time_limit),
                "the time limit of function `{name}` must be from 1ms to 1h"
            );
        }
        for table in &self.tables {
            table.validate().map_err(|error| error.within(format_args!("table `{}`", table.name)))?;
        }
        for trigger in &self.triggers {
            trigger.validate().map_err(|error| error.within(format_args!("trigger `{}`", trigger.name)))?;
        }
        Ok(())
    }
}

impl Table {
    fn validate(&self) -> Result<(), Invalid> {
        require!(!self.name.contains('\0'), "a name cannot contain NUL");
        require!(!self.columns.is_empty(), "it declares no column");
        check_distinct("column", self.columns.iter().map(|column| &column.name))?;
        check_distinct("key column", self.key.iter())?;
        for key in &self.key {
            let readable = |column: &Column| column.name == *key && column.access.contains(&Access::Read);
            require!(self.columns.iter().any(readable), "key column `{key}` must be declared with read access");
        }
        for Column { name, access, machine, .. } in &self.columns {
            require!(!access.is_empty(), "column `{name}` declares no access");
            require!(
                machine.is_none() || access.contains(&Access::Read) && access.contains(&Access::Update),
                "column `{name}` has a state machine, so it must be declared with read and update access"
            );
        }
        Ok(())
    }
}

/// Names appear in URLs, metrics and logs, so they are kept plain.
pub fn check_name(name: &str) -> Result<(), Invalid> {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    require!(
        plain && (1..=63).contains(&name.len()),
        "`{}` is not 1 to 63 lower-case letters, digits and hyphens",
        super::excerpt(name, 80)
    );
    Ok(())
}

pub fn check_distinct<'a>(what: &str, names: impl Iterator<Item = &'a String>) -> Result<(), Invalid> {
    let mut seen = HashSet::new();
    for name in names {
        require!(seen.insert(name), "{what} `{name}` is named twice");
    }
    Ok(())
}
