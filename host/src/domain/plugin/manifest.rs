//! What a plugin declares, and the checks that need no database.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{
    query::Query,
    settings::{Setting, Values},
};
use crate::domain::{
    Invalid,
    access::{origin, origin::Origin},
    check_name,
    data::value::Kind,
    invalid, require,
    time::Period,
    trigger::{BUILT_IN_PLUGIN, Deadline, Declaration},
};

const MAX_TRIGGERS: usize = 1000;
/// The limit on tables, which also applies to functions, to queries, to settings and to origins.
pub const MAX_TABLES: usize = 100;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub name: String,
    pub tables: Vec<Table>,
    pub functions: Vec<Function>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub queries: Vec<Query>,
    pub settings: Vec<Setting>,
    pub origins: Vec<Origin>,
    /// The settings that hold URLs, whose origins the plugin asks for too.
    pub url_settings: Vec<String>,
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
    /// The kind of value that the plugin expects in the column.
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
        require!(self.name != BUILT_IN_PLUGIN, "the name `{}` is the host's own", self.name);
        require!(!self.triggers.is_empty(), "the manifest declares no trigger");
        require!(self.triggers.len() <= MAX_TRIGGERS, "a plugin may declare {MAX_TRIGGERS} triggers");
        require!(self.tables.len() <= MAX_TABLES, "a plugin may declare {MAX_TABLES} tables");
        let tables = self.tables.iter().map(|table| &table.name);
        check_distinct("table", tables.chain(self.queries.iter().map(|query| &query.name)))?;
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
        self.validate_settings()?;
        for table in &self.tables {
            table.validate().map_err(|error| error.within(format_args!("table `{}`", table.name)))?;
        }
        for trigger in &self.triggers {
            trigger.validate().map_err(|error| error.within(format_args!("trigger `{}`", trigger.name)))?;
        }
        Ok(())
    }

    fn validate_settings(&self) -> Result<(), Invalid> {
        let most = self.settings.len().max(self.origins.len() + self.url_settings.len());
        require!(most <= MAX_TABLES, "a plugin may declare {MAX_TABLES} settings and as many origins");
        check_distinct("setting", self.settings.iter().map(|setting| &setting.name))?;
        for setting in &self.settings {
            setting.validate().map_err(|error| error.within(format_args!("setting `{}`", setting.name)))?;
        }
        let defaults = self.defaults();
        for name in &self.url_settings {
            let url = defaults.get(name)?.map(origin::parse_url).transpose();
            url.map_err(|error| error.within(format_args!("the default of setting `{name}`")))?;
        }
        Ok(())
    }

    pub fn query(&self, name: &str) -> Option<&Query> {
        self.queries.iter().find(|query| query.name == name)
    }

    pub fn deadlines(&self) -> impl Iterator<Item = &Deadline> {
        self.triggers.iter().filter_map(|trigger| trigger.source.deadline())
    }

    pub fn defaults(&self) -> Values {
        Values::new(&self.settings, Default::default())
    }

    /// The origins that the plugin asks for while its settings have these values.
    pub fn origins_with(&self, values: &Values) -> impl Iterator<Item = Origin> {
        let urls = self.url_settings.iter().filter_map(|name| {
            let text = values.get(name).ok().flatten()?;
            origin::parse_url(text).ok()
        });
        self.origins.iter().cloned().chain(urls.map(|url| Origin::of(&url)))
    }

    /// Whether a handler of the plugin's may be able to make a deadline's row stop matching.
    pub fn can_unmatch(&self, deadline: &Deadline) -> bool {
        let changes = |table: &Table| {
            let decides = |column: &Column| {
                // Which columns of its base table a view shows is not known here.
                deadline.base.is_some() || column.name == deadline.column || deadline.filter.names(&column.name)
            };
            let is_watched = table.name == *deadline.locked_table();
            let is_consulted = deadline.filter.reads(&|name| name == table.name);
            let updates = table.columns.iter().any(|column| column.access.contains(&Access::Update) && decides(column));
            let writes =
                [Access::Insert, Access::Update, Access::Delete].into_iter().any(|access| table.allows(access));
            let changes_the_row = is_watched && (table.delete || updates);
            changes_the_row || (is_consulted && writes)
        };
        !self.functions.is_empty() || self.tables.iter().any(changes)
    }

    /// Adds what a trigger needs if an admin chose its table.
    pub fn include(&mut self, trigger: &Declaration) -> Result<(), Invalid> {
        let Some(Deadline { table: name, column, columns, chosen: Some(rows), .. }) = trigger.source.deadline() else {
            return Ok(());
        };
        let key = &rows.key;
        let known = self.tables.iter().position(|table| table.name == *name);
        let mut table = match known {
            Some(index) => self.tables.remove(index),
            None => Table { name: name.clone(), key: key.clone(), columns: Vec::new(), delete: false },
        };
        require!(table.key == *key, "the plugin already uses table `{name}` with the key {:?}", table.key);
        for name in key.iter().chain([column]).chain(columns) {
            match table.columns.iter_mut().find(|declared| declared.name == *name) {
                Some(declared) => declared.access.push(Access::Read),
                None => table.columns.push(Column {
                    name: name.clone(),
                    access: vec![Access::Read],
                    kind: None,
                    machine: None,
                }),
            }
        }
        table.validate().map_err(|error| invalid!("table `{name}`: {error}"))?;
        self.tables.push(table);
        self.triggers.push(trigger.clone());
        Ok(())
    }
}

impl Table {
    /// Whether the plugin has this access to any part of the table.
    pub fn allows(&self, access: Access) -> bool {
        if access == Access::Delete {
            self.delete
        } else {
            self.columns.iter().any(|column| column.access.contains(&access))
        }
    }

    pub fn allows_on(&self, name: &str, access: Access) -> bool {
        self.columns.iter().any(|column| column.name == name && column.access.contains(&access))
    }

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
            let reads_and_updates = access.contains(&Access::Read) && access.contains(&Access::Update);
            require!(
                machine.is_none() || reads_and_updates,
                "column `{name}` has a state machine, so it must be declared with read and update access"
            );
        }
        Ok(())
    }
}

pub fn check_distinct<'a>(what: &str, names: impl Iterator<Item = &'a String>) -> Result<(), Invalid> {
    let mut seen = HashSet::new();
    for name in names {
        require!(seen.insert(name), "{what} `{name}` is named twice");
    }
    Ok(())
}
